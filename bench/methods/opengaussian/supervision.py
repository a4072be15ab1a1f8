"""One level of masks, as the rays that teach instance features and the targets that those features then set."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from bench.methods.common.clustering import nearest_donors
from bench.methods.common.field_config import AS_PAINTED
from bench.methods.common.lessons import as_colours
from bench.methods.common.rays import Rays, cast_rays
from bench.methods.common.sight import Sight
from bench.methods.method import Scene
from bench.methods.opengaussian.config import InstanceConfig
from bench.priors.object_tree import build_object_tree
from bench.priors.source import SegmentedView
from bench.progress import track
from bench.scene.gaussians import Gaussians

MIN_ALPHA = 0.7  # Fainter pixels teach nothing.
_ALWAYS_KEPT = 0.8  # A mask of this share of the view's largest is kept whatever its variance.


def one_level(view: SegmentedView, level: int, max_side: int) -> Sight:
    """These masks alone, as level 0, since nesting them is TreeGaussian's idea. Nothing here asks what pixels show."""
    (masks, camera), embeddings = view.masks(), view.embeddings()
    camera = camera.within(max_side)
    labels = cv2.resize(masks.labels[level], (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)
    tree = build_object_tree(labels[None], AS_PAINTED)
    return Sight(camera, tree, np.empty(0, np.int32), None if embeddings is None else embeddings[tree.masks])


@dataclass(frozen=True, eq=False)
class Targets:
    """What the learned features say of one view's masks."""

    means: Float[np.ndarray, "masks d"]
    """As colours."""
    kept: Bool[np.ndarray, "masks"]


@dataclass(frozen=True, eq=False)
class Supervision:
    gaussians: Gaussians
    """On the device that trains."""
    sights: Sequence[Sight]
    """Those in which Gaussians are drawn into masks of this level."""
    rays: Sequence[Rays]
    """For each sight."""
    embedding_size: int
    config: InstanceConfig

    @staticmethod
    def of(scene: Scene, level: int, config: InstanceConfig, rng: np.random.Generator) -> Supervision:
        gaussians, found = scene.gaussians.to(scene.device), {}
        for view in track(scene.views, "Tracing"):
            sight = one_level(view, level, config.max_side)
            if rays := cast_rays(gaussians, sight, 0, config, rng, min_alpha=MIN_ALPHA):
                found[sight] = rays
        return Supervision(gaussians, list(found), list(found.values()), len(scene.embed_text("object")), config)

    @property
    def positions(self) -> Float[np.ndarray, "gaussians 3"]:
        return self.gaussians.means.cpu().numpy()

    def random_features(self, count: int, rng: np.random.Generator) -> Float[Tensor, "count d"]:
        return self.gaussians.means.new_tensor(rng.random((count, self.config.dimensions)))

    def influence(self) -> Float[np.ndarray, "gaussians"]:
        influence = torch.zeros_like(self.gaussians.opacity_logits)
        for rays in self.rays:
            influence[rays.members] += rays.influence()
        return influence.cpu().numpy()

    def targets(self, features: Float[Tensor, "gaussians d"], max_variance: float) -> list[Targets]:
        colours, targets = as_colours(features), []
        for sight, rays in zip(self.sights, self.rays, strict=True):
            rendered = rays.blend(colours[rays.members])
            means = rays.means(rendered)
            variances = rays.means((rendered - means[rays.segments]).square()).mean(dim=1).cpu().numpy()
            target = Targets(np.zeros((len(sight.tree), means.shape[1]), np.float32), np.zeros(len(sight.tree), bool))
            target.means[rays.masks] = means.cpu().numpy()
            target.kept[rays.masks] = (variances <= max_variance) | (rays.areas > _ALWAYS_KEPT * rays.areas.max())
            targets.append(target)
        return targets


def filled_in(
    features: Float[Tensor, "n d"], positions: Float[np.ndarray, "n 3"], influence: Float[np.ndarray, "n"]
) -> Float[Tensor, "n d"]:
    """Rays are a sample, so what none of them met takes the feature of the nearest that one did."""
    return features[torch.from_numpy(nearest_donors(positions, influence > 0)).to(features.device)]
