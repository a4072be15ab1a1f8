"""Graph-based denoising of one cluster (section 3.4)."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from bench.methods.treegs.config import DenoiseConfig
from bench.methods.treegs.strengths import Points, connection_strengths

_MIN_POINTS = 10
_SPACING_SAMPLE = 256
_SPREAD_SAMPLE = 512


def denoise(positions: Points, features: Points, config: DenoiseConfig) -> Bool[np.ndarray, "n"]:
    """Which Gaussians stay."""
    if len(positions) < _MIN_POINTS:
        return np.ones(len(positions), bool)
    reaches = (
        config.position_reach * _spacing(positions, config.spacing),
        config.feature_reach * _spacing(features, config.spacing),
    )
    strengths = connection_strengths(positions, features, reaches, (_spread(positions), _spread(features)))
    kept = strengths >= min(config.min_strength * strengths.mean(), strengths.max())
    return kept | _in_oriented_box(positions, positions[kept], config.box_scale) if config.box_scale else kept


def _spacing(points: Points, kind: str) -> float:
    """The smallest or median distance from a point to the nearest that differs from it."""
    # Points that differ have different sums under irrational weights, and sums sort far faster than rows.
    sums = sum(np.cbrt(axis + 1.5) * column.astype(float) for axis, column in enumerate(points.T))
    distinct = points[np.unique(sums, return_index=True)[1]]
    tree = KDTree(distinct, 32, compact_nodes=False, balanced_tree=False)
    sampled = tree.query(distinct[:: 1 + len(distinct) // _SPACING_SAMPLE], k=[2])[0]
    if kind == "median":
        return float(np.median(sampled))
    return float(tree.query(distinct, k=[2], distance_upper_bound=sampled.min())[0].min(initial=sampled.min()))


def _spread(points: Points) -> float:
    """The standard deviation of pairwise distances, estimated in a large cluster."""
    return max(float(pdist(points[:: -(-len(points) // _SPREAD_SAMPLE)]).std()), 1e-12)


def _principal_axes(points: Points) -> Float[np.ndarray, "3 3"]:
    """As columns, the longest first."""
    return np.linalg.eigh(np.cov(points.T, bias=True))[1][:, ::-1]


def _in_oriented_box(points: Points, around: Points, scale: float) -> Bool[np.ndarray, "n"]:
    axes = _principal_axes(around)
    low, high = (around @ axes).min(axis=0), (around @ axes).max(axis=0)
    return (np.abs(points @ axes - (low + high) / 2) <= scale * (high - low) / 2 + 1e-6).all(axis=1)
