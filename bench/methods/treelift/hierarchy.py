"""The tree: which node answers for each Gaussian at each scale."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.config import SCALES

_CONTAINED = 0.8


def containment(members: sparse.csr_array, weights: Float[np.ndarray, "gaussians"]) -> Float[np.ndarray, "nodes nodes"]:
    """The share of each row's node that lies in each column's."""
    shared = (members.multiply(weights).tocsr() @ members.T).toarray()
    return shared / shared.diagonal()[:, None]


def partitions(
    members: sparse.csr_array, inside: Float[np.ndarray, "nodes nodes"], votes: Float[np.ndarray, "nodes scales"]
) -> Int[np.ndarray, "scales gaussians"]:
    """From the top down, a Gaussian goes to the node inside its last that most masks of the level show."""
    is_part = (inside > _CONTAINED) & (inside > inside.T)
    nodes, gaussians = members.tocoo().coords
    owners = np.full((len(SCALES), members.shape[1]), -1, np.int32)
    for level in range(len(SCALES)):
        owners[level] = owners[level - 1]
        above = owners[level, gaussians]
        offers = np.flatnonzero((above < 0) | is_part[nodes, above])
        offers = offers[np.argsort(votes[nodes[offers], level], kind="stable")]
        owners[level, gaussians[offers]] = nodes[offers]
    return owners
