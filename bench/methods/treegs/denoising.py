"""Graph-based denoising of one cluster (section 3.4)."""

import math

import numpy as np
from jaxtyping import Bool, Float
from numba import prange
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from bench.methods.treegs.config import DenoiseConfig
from bench.splat.lanes import inlined, threaded

_MIN_POINTS = 10
_SPREAD_SAMPLE = 512

Points = Float[np.ndarray, "n d"]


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


def connection_strengths(
    positions: Points, features: Points, reaches: tuple[float, float], sigmas: tuple[float, float]
) -> Float[np.ndarray, "n"]:
    """The row sums of equation 7, without its matrix: a sweep along the longest axis meets only nearby pairs."""
    turned = positions @ _principal_axes(positions)
    order = np.argsort(turned[:, 0])
    strengths = np.empty(len(positions))
    strengths[order] = _sweep(turned[order], features[order].astype(float), reaches, sigmas)
    return strengths


def _spacing(points: Points, kind: str) -> float:
    """The smallest or median distance from a point to the nearest that differs from it."""
    distinct = np.unique(points, axis=0)
    asked = distinct if kind == "smallest" else distinct[:: 1 + len(distinct) // 1000]
    distances = KDTree(distinct).query(asked, k=[2])[0]
    return float(distances.min() if kind == "smallest" else np.median(distances))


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


@inlined
def _squared_distance(points: Points, i: int, j: int) -> float:
    squared = 0.0
    for axis in range(points.shape[1]):
        squared += (points[i, axis] - points[j, axis]) ** 2
    return squared


@threaded
def _sweep(positions: Points, features: Points, reaches: tuple, sigmas: tuple) -> np.ndarray:
    along, strengths = positions[:, 0].copy(), np.empty(len(positions))
    for i in prange(len(along)):
        first, last = np.searchsorted(along, along[i] - reaches[0]), np.searchsorted(along, along[i] + reaches[0])
        strengths[i] = _strength(positions, features, i, first, last, reaches, sigmas)
    return strengths


@inlined
def _strength(
    positions: Points, features: Points, i: int, first: int, last: int, reaches: tuple, sigmas: tuple
) -> float:
    strength = 0.0
    for j in range(first, last):
        apart = _squared_distance(positions, i, j)
        if apart < reaches[0] ** 2:
            unlike = _squared_distance(features, i, j)
            if unlike < reaches[1] ** 2:
                strength += math.exp(-apart / (2 * sigmas[0] ** 2)) + math.exp(-unlike / (2 * sigmas[1] ** 2))
    return strength
