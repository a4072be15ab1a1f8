"""A scan as the cloud that a network reads: its points, or its Gaussians."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bench.errors import InputError
from bench.methods.gcept.config import GAUSSIAN_SETS, BaselineConfig, FeatureSet, GCeptConfig, SegmentationConfig
from bench.methods.trained import Scan
from bench.nets.training.cloud import Cloud
from bench.nets.training.features import Features
from bench.scene.gaussians import Gaussians
from bench.splat.config import ScanFitConfig
from bench.splat.scan_fit import importance
from bench.vectors import group_means

_MAX_EXTENT = 200

# As in Pointcept, a network that has other features learns where a point is from its cell alone.
_FEATURES: dict[FeatureSet, Features] = {
    "I": Features(position=True),
    "II": Features(colour=True),
    "III": Features(colour=True, normal=True),
    "IV": Features(colour=True, normal=True, shape=True),
    "V": Features(colour=True, normal=True, shape=True, sh=True),
    "VI": Features(colour=True, normal=True, shape=True, sh=True),
}


class Input(NamedTuple):
    cloud: Cloud
    of_point: Int[np.ndarray, "points"]
    """The row of the cloud that stands for each of the scan's points."""

    def labelled(self, classes: Int[np.ndarray, "points"], instances: Int[np.ndarray, "points"] | None) -> Cloud:
        """Each row takes the class that most of its labelled points have, and the commonest object among those."""
        row_classes = _commonest(self.of_point, classes, len(self.cloud))
        if instances is not None:
            voters = np.where((classes >= 0) & (classes == row_classes[self.of_point]), instances, -1)
            instances = _commonest(self.of_point, voters, len(self.cloud))
        return replace(self.cloud, classes=row_classes, instances=instances)


def geometry_of(config: SegmentationConfig) -> ScanFitConfig | None:
    return config.geometry if isinstance(config, GCeptConfig) and config.features in GAUSSIAN_SETS else None


def features_of(config: SegmentationConfig) -> Features:
    features = replace(_FEATURES[config.features], height=config.height)
    if isinstance(config, BaselineConfig) and config.checkpoint_version:
        return replace(features, release=config.checkpoint_version)
    return features


def channels_of(config: SegmentationConfig) -> int:
    geometry = geometry_of(config)
    scales, terms = _widths(geometry) if geometry else (0, 0)
    shapes = {
        "positions": [3],
        "colours": [3],
        "normals": [3],
        "axes": [3, 3],
        "log_scales": [scales],
        "sh": [terms, 3],
    }
    example = Cloud(**{name: np.zeros((1, *shape)) for name, shape in shapes.items()})
    return features_of(config).of(example).shape[1]


def input_of(scan: Scan, config: SegmentationConfig, name: str = "The scan") -> Input:
    """Positions are relative to the scan's lowest corner, so that any origin survives single precision."""
    positions, colours = scan.points.positions, scan.points.colours / 255
    if not len(positions):
        raise InputError(f"{name} has no points. Leave it out, or export it again.")
    if (extent := np.ptp(positions, axis=0).max()) > _MAX_EXTENT:
        raise InputError(f"{name} is {extent:.0f} units across, which no room is. Give its points in metres.")
    columns = [positions - positions.min(axis=0), colours, scan.normals]
    if not (geometry := geometry_of(config)):
        return Input(Cloud(*(column.astype(np.float32) for column in columns)), np.arange(len(positions)))

    assert isinstance(config, GCeptConfig)
    if (fitted := scan.gaussians) is None:
        raise InputError(
            f"{name} has no fitted Gaussians, which feature set {config.features} needs. "
            "Add its posed images, or use a method that reads points: ptv3 or spunet."
        )
    gaussians, of_point = fitted.gaussians, fitted.of_point
    if (len(of_point), gaussians.log_scales.shape[1], gaussians.sh.shape[1]) != (len(positions), *_widths(geometry)):
        raise ValueError("the Gaussians were fitted to another scan, or not as the method's geometry says")
    centres, colours, normals = (group_means(column, of_point).astype(np.float32) for column in columns)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-8
    weights = importance(fitted, config.importance, config.mixture) if config.features == "VI" else None
    return Input(Cloud(centres, colours, normals, *sorted_axes(gaussians), gaussians.sh.numpy(), weights), of_point)


def sorted_axes(gaussians: Gaussians) -> tuple[Float[np.ndarray, "n 3 3"], Float[np.ndarray, "n scales"]]:
    """Directions and log scales from the longest down, since the order in which a fit left them means nothing."""
    log_scales, order = gaussians.log_scales.sort(dim=1, descending=True, stable=True)
    axes = gaussians.rotation_matrices
    axes[..., : order.shape[1]] = axes.take_along_dim(order[:, None], dim=2)
    return axes.numpy(), log_scales.numpy()


def _widths(geometry: ScanFitConfig) -> tuple[int, int]:
    """The number of a Gaussian's scales, and of its harmonics."""
    return 2 if geometry.kind == "2dgs" else 3, (geometry.sh_degree + 1) ** 2


def _commonest(groups: Int[np.ndarray, "n"], labels: Int[np.ndarray, "n"], count: int) -> Int[np.ndarray, "count"]:
    """-1 has no vote. Of labels that tie, the lowest wins."""
    voting, kinds = labels >= 0, max(int(labels.max()), 0) + 1
    pairs, votes = np.unique(groups[voting].astype(np.int64) * kinds + labels[voting], return_counts=True)
    group, label = np.divmod(pairs[np.argsort(-votes, kind="stable")], kinds)
    voted, best = np.unique(group, return_index=True)
    winners = np.full(count, -1, np.int32)
    winners[voted] = label[best]
    return winners
