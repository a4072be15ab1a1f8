"""Which Gaussians make up a node: those whose weight, in the views that found the node, lies inside its masks."""

import numpy as np
from scipy import sparse

from bench.methods.treelift.config import TreeLiftConfig
from bench.methods.treelift.evidence import Evidence


def vote(matches: sparse.csr_array, evidence: Evidence, config: TreeLiftConfig) -> sparse.csr_array:
    """(nodes, gaussians): the share of each Gaussian's weight that lies in the node's masks."""
    inside = matches @ evidence.mass
    trust = sparse.csr_array(
        (matches.data, evidence.views[matches.indices], matches.indptr), (matches.shape[0], evidence.seen.shape[0])
    ).toarray()
    seen = evidence.seen.T.tocsr()
    for node, own in enumerate(map(slice, inside.indptr, inside.indptr[1:])):
        gaussians = inside.indices[own]
        inside.data[own] /= seen[gaussians] @ trust[node] + config.vote_doubt * evidence.peaks[gaussians]
    return inside
