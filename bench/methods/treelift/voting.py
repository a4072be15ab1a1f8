"""Which Gaussians make up a node: those whose weight, in the views that found the node, lies inside its masks."""

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.spatial import KDTree

from bench.methods.treelift.evidence import Evidence
from bench.methods.treelift.linking import Links

_DOUBT = 0.1  # Of a Gaussian's peak weight, cast against it, so that a glimpse through the node is no membership.
_NEIGHBOURS = 8  # With the Gaussian itself.
_MIN_SPREAD = 0.1  # Smaller votes are not spread, which keeps them sparse.


def vote(links: Links, evidence: Evidence) -> sparse.csr_array:
    """(nodes, gaussians): the share of each Gaussian's weight that lies in the node's masks."""
    ious, seen = links.ious, evidence.seen.T.tocsr()
    trust = sparse.csr_array((ious.data, evidence.views[ious.indices], ious.indptr), (ious.shape[0], seen.shape[1]))
    votes = ious @ evidence.mass
    for views, own in zip(trust.toarray(), map(slice, votes.indptr, votes.indptr[1:]), strict=True):
        gaussians = votes.indices[own]
        votes.data[own] /= seen[gaussians] @ views + _DOUBT * evidence.peaks[gaussians]
    return votes


def smoothed(
    votes: sparse.csr_array,
    positions: Float[np.ndarray, "gaussians 3"],
    weights: Float[np.ndarray, "gaussians"],
    rounds: int,
) -> sparse.csr_array:
    """The weighted mean vote over walks of up to so many steps between neighbours. What is hidden follows what is seen."""
    step = _neighbour_means(positions)
    cast = (votes * (votes > _MIN_SPREAD) * weights).T.tocsr()
    sums, totals = cast, weights
    for _ in range(rounds):
        sums, totals = cast + step @ sums, weights + step @ totals
    return (sums.T * (1 / totals.clip(min=1e-30))).tocsr()


def _neighbour_means(positions: Float[np.ndarray, "gaussians 3"]) -> sparse.csr_array:
    tree, count = KDTree(positions, balanced_tree=False), min(_NEIGHBOURS, len(positions))
    neighbours = np.empty((len(positions), count), np.int32)
    # In the tree's own order, each query finds its leaves still in the processor's cache.
    neighbours[tree.indices] = tree.query(positions[tree.indices], range(1, count + 1))[1]
    starts = np.arange(0, neighbours.size + 1, count, dtype=np.int32)
    return sparse.csr_array((np.full(neighbours.size, 1 / count, np.float32), neighbours.ravel(), starts))
