"""Which Gaussians make up a node: those whose weight, in the views that found the node, lies inside its masks."""

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.spatial import KDTree

from bench.methods.treelift.evidence import Evidence
from bench.methods.treelift.linking import Links
from bench.splat.lanes import compiled

_NEIGHBOURS = 8  # With the Gaussian itself.
_MIN_SPREAD = 0.1  # Smaller votes are not spread, which keeps them sparse.


def vote(links: Links, evidence: Evidence) -> sparse.csr_array:
    """(nodes, gaussians): the share of a Gaussian's weight that lies in the node's masks, counted by their IoUs."""
    ious, seen = links.ious, evidence.seen.tocsc()
    trust = sparse.csr_array((ious.data, evidence.views[ious.indices], ious.indptr), (ious.shape[0], seen.shape[0]))
    votes = ious @ evidence.mass
    cast = _products_at(votes.indptr, votes.indices, trust.toarray(), seen.indptr, seen.indices, seen.data)
    votes.data /= cast
    return votes


@compiled
def _products_at(
    starts: np.ndarray, columns: np.ndarray, left: np.ndarray, firsts: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> Float[np.ndarray, "entries"]:
    """Some entries (as compressed rows) of a dense matrix times a sparse one (as compressed columns)."""
    products = np.zeros(len(columns), np.float32)
    for row in range(len(left)):
        for entry in range(starts[row], starts[row + 1]):
            for term in range(firsts[columns[entry]], firsts[columns[entry] + 1]):
                products[entry] += left[row, rows[term]] * values[term]
    return products


def smoothed(
    votes: sparse.csr_array,
    positions: Float[np.ndarray, "gaussians 3"],
    weights: Float[np.ndarray, "gaussians"],
    rounds: int,
) -> sparse.csr_array:
    """The weighted mean vote over walks of up to so many steps between neighbours, so the hidden follow the seen."""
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
