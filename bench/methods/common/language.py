"""The 2D-3D association, which gives each node the embeddings of the masks that it matches."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from bench.methods.common.config import LanguageConfig
from bench.methods.common.sight import Sight
from bench.scene.gaussians import Gaussians
from bench.splat.tracing import tracer_for
from bench.vectors import group_means, unit

_SILHOUETTE_ALPHA = 0.8
_MIN_SILHOUETTE_SCORE = 0.2
_MIN_SHARE_INSIDE = 0.5
_MIN_PIXELS = 12
_MIN_SHARED_VIEWS = 2
_ROUNDING = 1e-9

Matches = tuple[Int[np.ndarray, "nodes"], Float[np.ndarray, "nodes"]]
"""Each node's best mask in a view, and the weight of its embedding, which is 0 if the match is too poor."""


def associate(
    gaussians: Gaussians,
    nodes: Int[np.ndarray, "gaussians"],
    features: Float[np.ndarray, "gaussians f"],
    sights: Sequence[Sight],
    level: int,
    config: LanguageConfig,
) -> Float[np.ndarray, "nodes d"]:
    """Unit embeddings, or zero for a node matched in too few views."""
    embedded = [(sight, sight.embeddings) for sight in sights if sight.embeddings is not None]
    count = int(nodes.max()) + 1
    sums, views = np.zeros((count, embedded[0][1].shape[1]), np.float32), np.zeros(count, int)
    for sight, embeddings in embedded:
        if not len(embeddings):
            continue
        if config.region == "visible":
            masks, weights = _by_visible_pixels(sight, level, nodes, count)
        else:
            masks, weights = _by_silhouette(sight, level, nodes, count, gaussians, features)
        sums += weights[:, None] * embeddings[masks]
        views += weights > 0
    sums[views < min(config.min_views, len(embedded))] = 0
    return unit(sums)


def companions(
    nodes: Int[np.ndarray, "gaussians"], sights: Sequence[Sight], level: int, min_agreement: float
) -> Bool[np.ndarray, "nodes nodes"]:
    """Pairs of nodes that usually lie in one mask. k-means must fill its count, so it cuts whole things in pieces."""
    count = int(nodes.max()) + 1
    matches = [_by_visible_pixels(sight, level, nodes, count) for sight in sights if len(sight.tree)]
    stacked: np.ndarray = np.array(matches).reshape(-1, 2, count)
    masks, weights = stacked[:, 0].T, stacked[:, 1].T
    rows, views = np.nonzero(weights)
    names = masks[rows, views].astype(int) * len(matches) + views  # Each mask of each view has its own.
    # A view counts by how well both match. The far side of a thing shows only as a rim on the mask behind it.
    trust = np.sqrt(weights)
    lies_in = csr_array((trust[rows, views], (rows, names)), (count, names.max(initial=0) + 1))
    together, shared_views = ((matrix @ matrix.T).toarray() for matrix in (lies_in, lies_in.sign()))
    agree = together >= (min_agreement - _ROUNDING) * (trust @ trust.T)
    return agree & (shared_views >= _MIN_SHARED_VIEWS) | np.eye(count, dtype=bool)


def silhouette_ious(
    gaussians: Gaussians, sight: Sight, level: int, nodes: Int[np.ndarray, "gaussians"], count: int, alpha: float
) -> Float[np.ndarray, "nodes masks"]:
    """Of each mask with where each node, drawn alone, is more opaque than `alpha`."""
    layers, pixels = tracer_for(gaussians, sight.camera, nodes).silhouettes(alpha)
    overlaps = sight.overlaps(level, layers, pixels, count)
    return overlaps / (np.bincount(layers, minlength=count)[:, None] + sight.areas(level) - overlaps).clip(min=1)


def _by_visible_pixels(sight: Sight, level: int, nodes: np.ndarray, count: int) -> Matches:
    """The mask that holds most of what shows of a node, weighted by how large and how exact the match is."""
    overlaps = sight.visible_overlaps(level, nodes, count)
    masks, shared, node_areas = overlaps.argmax(axis=1), overlaps.max(axis=1), overlaps.sum(axis=1)
    iou = shared / (node_areas + sight.areas(level)[masks] - shared).clip(min=1)
    return masks, np.sqrt(shared) * iou * (shared > _MIN_SHARE_INSIDE * node_areas) * (shared >= _MIN_PIXELS)


def _by_silhouette(
    sight: Sight, level: int, nodes: np.ndarray, count: int, gaussians: Gaussians, features: np.ndarray
) -> Matches:
    """OpenGaussian's score: the IoU of the node drawn alone, times 1 - the L1 distance of mean features in [0, 1]."""
    iou = silhouette_ious(gaussians, sight, level, nodes, count, _SILHOUETTE_ALPHA)
    mask_features = np.zeros((len(sight.tree) + 1, features.shape[1]))
    means = group_means(features[sight.shown], sight.masks(level) + 1, sight.shown >= 0)
    mask_features[: len(means)] = means
    distances = np.abs(group_means(features, nodes)[:, None] - mask_features[1:]).sum(axis=2) / 2
    scores = iou * (1 - distances)
    return scores.argmax(axis=1), (scores.max(axis=1) > _MIN_SILHOUETTE_SCORE).astype(float)
