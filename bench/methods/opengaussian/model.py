"""OpenGaussian's selection: the best leaf, those like it, and then its filters of size and of outliers."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bench.config import Scale
from bench.methods.method import Click, Query, Selection
from bench.methods.opengaussian.clusters import ClusterModel, Level
from bench.methods.opengaussian.config import SelectionConfig
from bench.store.cache import Arrays
from bench.vectors import group_means

_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class LeafModel(ClusterModel):
    positions: Float[np.ndarray, "gaussians 3"]
    longest_axes: Float[np.ndarray, "gaussians"]
    config: SelectionConfig

    def arrays(self) -> Arrays:
        return {**super().arrays(), "positions": self.positions, "longest_axes": self.longest_axes}

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        level = self.levels[scale]
        return self._select(level, level.ranked(query))

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        """With no text to rank the leaves, their distance from the clicked one does."""
        level = self.levels[scale]
        places = group_means(self.positions, level.clusters)
        distances = np.linalg.norm(places - places[level.clicked(click), None], axis=2)
        return self._select(level, distances.argsort().ravel())

    def groups(self, scale: Scale) -> sparse.csr_array:
        """Each leaf alone, and with all that are like it, before the filters. A text gets something between the two."""
        level = self.levels[scale]
        alike = cdist(level.centres, level.centres) <= self.config.reach
        return sparse.csr_array(np.unique(np.vstack([np.eye(len(alike), dtype=bool), alike]), axis=0)) @ level.members()

    def _select(self, level: Level, ranked: Int[np.ndarray, "leaves"]) -> Selection:
        config = self.config
        leaves = ranked[: config.candidates]
        gaps = np.linalg.norm(level.centres[leaves] - level.centres[leaves[:1]], axis=1)
        selection = np.isin(level.clusters, leaves[gaps <= config.reach]) & (self.longest_axes < config.max_scale)
        if selection.sum() < max(config.min_gaussians, 1):
            return np.zeros_like(selection)
        if config.outliers:
            selection[selection] = inliers(self.positions[selection])
        return selection


def inliers(points: Float[np.ndarray, "n 3"]) -> Bool[np.ndarray, "n"]:
    """A point's mean squared distance to its root-n nearest is within a standard deviation of all such distances."""
    tree, nearest = KDTree(points), range(1, math.isqrt(len(points)) + 1)
    tables = (tree.query(points[start : start + _CHUNK], nearest)[0] ** 2 for start in range(0, len(points), _CHUNK))
    means, variances = np.hstack([(table.mean(axis=1), table.var(axis=1)) for table in tables])
    return means <= means.mean() + np.sqrt(variances.mean() + means.var())
