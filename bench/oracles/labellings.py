"""Labellings of Gaussians by the true classes of the points that they answer for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.spatial import KDTree

from bench.config import Scale
from bench.methods.method import Query

Votes = Int[sparse.csr_array, "gaussians classes"]


@dataclass(frozen=True, eq=False)
class Labelling:
    """Stands in for a model, so that a protocol scores it by its own rules."""

    labels: Int[np.ndarray, "gaussians"]

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        return self.labels


def class_votes(classes: Int[np.ndarray, "points"], owners: Int[np.ndarray, "points"], shape: tuple[int, int]) -> Votes:
    known = classes >= 0
    return sparse.csr_array((np.ones(known.sum(), np.int64), (owners[known], classes[known])), shape)


def by_gaussian(votes: Votes) -> Labelling:
    return Labelling(votes.toarray().argmax(axis=1))


def by_group(votes: Votes, groups: sparse.csr_array, positions: Float[np.ndarray, "gaussians 3"]) -> Labelling:
    """Each group takes its commonest class. A Gaussian follows its purest group, or the nearest Gaussian in one."""
    counts = (groups.astype(np.int64) @ votes).toarray()
    purity = counts.max(axis=1) / counts.sum(axis=1).clip(min=1)
    labels = np.full(len(positions), -1)
    for group in np.argsort(purity, kind="stable")[np.count_nonzero(purity == 0) :]:
        labels[groups.indices[groups.indptr[group] : groups.indptr[group + 1]]] = counts[group].argmax()
    if (grouped := labels >= 0).any():
        labels[~grouped] = labels[grouped][KDTree(positions[grouped]).query(positions[~grouped])[1]]
    return Labelling(labels)
