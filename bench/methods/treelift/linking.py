"""Which masks show the same thing. Two masks are compared only on what both of their views see."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import sparse

from bench.methods.treelift.config import TreeLiftConfig
from bench.methods.treelift.evidence import Evidence

_BATCH = 2048  # Masks that join at a time, which keeps the cost linear in the views.


@dataclass(frozen=True, eq=False)
class Tracks:
    """Sets of masks, each as sums over its masks. A merger is therefore a sum too."""

    holds: sparse.csr_array
    """(tracks, landmarks): how well its masks show each landmark."""
    shown: Float[np.ndarray, "tracks views"]
    """How much of that each view sees."""
    counts: Float[np.ndarray, "tracks views"]
    """Its masks in each view."""

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, which: np.ndarray | slice) -> "Tracks":
        return Tracks(self.holds[which], self.shown[which], self.counts[which])

    def __add__(self, other: "Tracks") -> "Tracks":
        dense = (np.vstack([self.shown, other.shown]), np.vstack([self.counts, other.counts]))
        return Tracks(sparse.vstack([self.holds, other.holds]), *dense)

    def merged(self, merger: sparse.csr_array) -> "Tracks":
        return Tracks(merger @ self.holds, merger @ self.shown, merger @ self.counts)

    @property
    def sizes(self) -> Float[np.ndarray, "tracks"]:
        return (self.shown * self.counts).sum(axis=1) / self.counts.sum(axis=1)


def link(evidence: Evidence, config: TreeLiftConfig, rng: np.random.Generator) -> tuple[sparse.csr_array, np.ndarray]:
    """(nodes, masks): the IoU of each node with its best mask in each view, where that is good enough."""
    masks = _on_landmarks(evidence, config, rng)
    tracks = masks[:0]
    for start in range(0, len(masks), _BATCH):
        tracks = _agglomerate(tracks + masks[start : start + _BATCH], config)
    ious = _ious(tracks.holds @ masks.holds.T, tracks, masks, config.doubt).tocoo()
    order = np.argsort(-ious.data)[: np.count_nonzero(ious.data > config.match_iou)]
    best = order[np.unique(np.stack([ious.row[order], evidence.views[ious.col[order]]]), axis=1, return_index=True)[1]]
    matches = sparse.csr_array((ious.data[best], (ious.row[best], ious.col[best])), ious.shape)
    keep = np.diff(matches.indptr) >= config.min_views
    return matches[keep], (tracks.shown / tracks.sizes[:, None])[keep]


def _on_landmarks(evidence: Evidence, config: TreeLiftConfig, rng: np.random.Generator) -> Tracks:
    """Each mask as a track of its own, on a sample of Gaussians of which small masks get their share."""
    need = evidence.areas.clip(min=1e-9) ** -config.balance @ evidence.mass
    chances = (config.landmarks * need / need.sum()).clip(max=1)
    landmarks = np.flatnonzero(rng.random(len(need)) < chances)
    peaks = evidence.peaks[landmarks]
    seen, mass = evidence.seen[:, landmarks].toarray(), evidence.mass[:, landmarks].tocoo()
    # Both factors of a product carry the root of the weight that undoes the sampling.
    clarity = (seen / peaks * np.sqrt(peaks / chances[landmarks])).astype(np.float32)
    is_inside = mass.data > 0.5 * seen[evidence.views[mass.row], mass.col]
    rows, columns = mass.row[is_inside], mass.col[is_inside]
    holds = sparse.csr_array((clarity[evidence.views[rows], columns], (rows, columns)), mass.shape)
    return Tracks(holds, holds @ clarity.T, np.eye(len(seen), dtype=np.float32)[evidence.views])


def _ious(shared: sparse.csr_array, first: Tracks, second: Tracks, doubt: float) -> sparse.csr_array:
    """Intersections over unions, each summed over all pairs of masks. A pair with nothing in common view adds 0 to both."""
    rows, columns = shared.tocoo().coords
    both = np.hstack([first.shown, first.counts]) @ np.hstack([second.counts, second.shown]).T
    unions = both[rows, columns] - shared.data + doubt * np.sqrt(first.sizes[rows] * second.sizes[columns])
    return sparse.csr_array((shared.data / unions, shared.indices, shared.indptr), shared.shape)


def _agglomerate(tracks: Tracks, config: TreeLiftConfig) -> Tracks:
    """Merge tracks that are each other's best match, until no match is good enough."""
    shared = tracks.holds @ tracks.holds.T
    while True:
        ious = _ious(shared, tracks, tracks, config.doubt).toarray()
        np.fill_diagonal(ious, config.min_iou)
        own, best = np.arange(len(tracks)), ious.argmax(axis=1)
        firsts, numbers = np.unique(np.where(best[best] == own, np.minimum(own, best), own), return_inverse=True)
        if len(firsts) == len(tracks):
            return tracks[(tracks.counts.sum(axis=1) >= config.min_views) & (tracks.sizes > 0)]
        merger = sparse.csr_array((np.ones(len(own), np.float32), (numbers, own)))
        tracks, shared = tracks.merged(merger), merger @ shared @ merger.T
