"""The tree: which node answers for each Gaussian at each scale, and which node each is a part of."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from bench.config import SCALES

_CONTAINED = 0.8
_PART_CLAIM = 0.01  # Where no mask of a whole lies, masks of parts decide.


def is_part_of(members: sparse.csr_array, weights: Float[np.ndarray, "gaussians"]) -> Bool[np.ndarray, "nodes nodes"]:
    """Whether each row's node lies in each column's, but not the other way round."""
    shared = ((members * weights).tocsr() @ members.T).toarray()
    is_inside = shared > _CONTAINED * shared.diagonal()[:, None]
    return is_inside & ~is_inside.T


def partitions(
    votes: sparse.csr_array,
    is_part: Bool[np.ndarray, "nodes nodes"],
    support: Float[np.ndarray, "nodes"],
    whole_support: Float[np.ndarray, "nodes"],
) -> Int[np.ndarray, "scales gaussians"]:
    """A Gaussian goes to the node most often seen as a whole, then to its best supported part, and so on; or to -1."""
    offers = votes.tocoo()
    owners = np.full((len(SCALES), votes.shape[1]), -1, np.int32)
    _award(owners[0], offers, (whole_support + _PART_CLAIM * support)[offers.row], np.arange(offers.nnz))
    for level in range(1, len(SCALES)):
        owners[level] = owners[level - 1]
        from_parts = np.flatnonzero(is_part[offers.row, owners[level, offers.col]])
        _award(owners[level], offers, support[offers.row], from_parts)
    return owners


def _award(owners: np.ndarray, offers: sparse.coo_array, claims: np.ndarray, valid: np.ndarray) -> None:
    """Each Gaussian goes to the strongest of its valid offers, which is written last."""
    ascending = valid[np.argsort((claims * offers.data)[valid])]
    owners[offers.col[ascending]] = offers.row[ascending]


def parents_of(
    members: sparse.csr_array, is_part: Bool[np.ndarray, "nodes nodes"], owners: Int[np.ndarray, "scales gaussians"]
) -> Int[np.ndarray, "nodes"]:
    """The finest owner of most of each node of which that node is a part, or -1."""
    parents = np.full(members.shape[0], -1, np.int32)
    for node, own in enumerate(map(slice, members.indptr[:-1], members.indptr[1:], strict=True)):
        for above in owners[:-1, members.indices[own]]:
            owner = np.bincount(above + 1).argmax() - 1
            if owner >= 0 and is_part[node, owner]:
                parents[node] = owner
    return parents
