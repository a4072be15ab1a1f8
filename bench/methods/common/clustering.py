"""Position-aware k-means."""

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.vq import vq
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bench.vectors import group_means

_ITERATIONS = 20
_FITTED_POINTS = 20_000
_SEED_TRIALS = 6


def cluster(
    features: Float[np.ndarray, "n d"],
    positions: Float[np.ndarray, "n 3"],
    weights: Float[np.ndarray, "n"],
    count: int,
    position_weight: float,
    rng: np.random.Generator,
) -> Int[np.ndarray, "n"]:
    """At most `count` clusters, numbered from 0. Gaussians count by their weights, so unseen ones claim none."""
    if count == 1 or not weights.any():
        return np.zeros(len(features), int)
    chances = weights.astype(float) / weights.sum(dtype=float)
    sample = rng.choice(len(features), min(4 * len(features), _FITTED_POINTS), p=chances)
    points = np.hstack([_standardised(features, sample), position_weight * _standardised(positions, sample)])
    centres = _k_means(points[sample], count, rng)
    return _nearest(points, centres)


def nearest_donors(
    positions: Float[np.ndarray, "n 3"], is_donor: np.ndarray, nodes: Int[np.ndarray, "n"] | None = None
) -> Int[np.ndarray, "n"]:
    """For each Gaussian the nearest donor, in its own node if `nodes` are given; itself if it is one or has none."""
    donors = np.arange(len(positions))
    for group in groups(np.zeros(len(positions), int) if nodes is None else nodes):
        givers, takers = group[is_donor[group]], group[~is_donor[group]]
        if len(givers) and len(takers):
            donors[takers] = givers[KDTree(positions[givers]).query(positions[takers])[1]]
    return donors


def groups(nodes: Int[np.ndarray, "n"]) -> list[Int[np.ndarray, "members"]]:
    """The members of node 0, 1, ..."""
    return np.split(np.argsort(nodes, kind="stable"), np.bincount(nodes).cumsum()[:-1])


def _standardised(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """One scale serves all axes, so that turning the world changes nothing."""
    centred = values - values[sample].mean(axis=0, dtype=float)
    return centred / max(np.sqrt(np.square(centred[sample]).sum(axis=1).mean()), 1e-12)


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Lloyd's algorithm from greedy k-means++ seeds."""
    seeds = [rng.integers(len(points))]
    errors = np.square(points - points[seeds[0]]).sum(axis=1)
    while len(seeds) < count and errors.any():
        trials = rng.choice(len(points), _SEED_TRIALS, p=errors / errors.sum())
        outcomes = np.minimum(errors, cdist(points[trials], points, "sqeuclidean"))
        best = outcomes.sum(axis=1).argmin()
        seeds, errors = [*seeds, trials[best]], outcomes[best]
    centres = points[seeds]
    for _ in range(_ITERATIONS):
        centres, before = group_means(points, _nearest(points, centres)), centres
        if np.array_equal(centres, before):
            break
    return centres


def _nearest(points: np.ndarray, centres: np.ndarray) -> Int[np.ndarray, "n"]:
    """Numbered without the centres that no point is nearest to."""
    nearest = vq(points, centres, check_finite=False)[0]
    return ((np.bincount(nearest) > 0).cumsum() - 1)[nearest]
