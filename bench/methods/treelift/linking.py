"""Which masks show the same thing. Two masks are compared only on what both of their views see."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from bench.methods.treelift.config import LinkingConfig
from bench.methods.treelift.evidence import Evidence

_BATCH = 2048  # Masks that join at a time, so that not every pair of masks is compared.


@dataclass(frozen=True, eq=False)
class Links:
    """Each node's masks, of which it has at most one in a view."""

    ious: sparse.csr_array
    """(nodes, masks): how well each agrees with the node."""
    chances: Float[np.ndarray, "nodes"]
    """The views with a mask of the node, and the others by how much of it they see."""

    def __getitem__(self, nodes: np.ndarray) -> Links:
        return Links(self.ious[nodes], self.chances[nodes])

    @property
    def own(self) -> sparse.csr_array:
        """The same, with each mask only for the node that it fits best."""
        best = np.zeros(self.ious.shape[1], self.ious.dtype)
        np.maximum.at(best, self.ious.indices, self.ious.data)
        own = self.ious.copy()
        own.data *= own.data == best[own.indices]
        return own


@dataclass(frozen=True, eq=False)
class _Tracks:
    """Sets of masks, each as sums over its masks. A merger is therefore a sum too."""

    holds: sparse.csr_array
    """(tracks, landmarks): how clearly its masks show each landmark."""
    shown: Float[np.ndarray, "tracks views"]
    """How much of that each view sees."""
    counts: Float[np.ndarray, "tracks views"]
    """Its masks in each view."""

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, which: np.ndarray | slice) -> _Tracks:
        return _Tracks(self.holds[which], self.shown[which], self.counts[which])

    def __add__(self, other: _Tracks) -> _Tracks:
        holds = sparse.vstack([self.holds, other.holds])
        return _Tracks(holds, np.vstack([self.shown, other.shown]), np.vstack([self.counts, other.counts]))

    def merged(self, merger: sparse.csr_array) -> _Tracks:
        return _Tracks(merger @ self.holds, merger @ self.shown, merger @ self.counts)

    def are_rivals(self) -> Bool[np.ndarray, "tracks tracks"]:
        """Whether most views of either have a mask of each, and so tell the two apart."""
        is_masked = (self.counts > 0).astype(np.float32)
        views = is_masked.sum(axis=1)
        return (is_masked @ is_masked.T > np.maximum.outer(views, views) / 2) & (np.minimum.outer(views, views) > 1)

    @property
    def sizes(self) -> Float[np.ndarray, "tracks"]:
        """What its own views see of it, on average."""
        return (self.shown * self.counts).sum(axis=1) / self.counts.sum(axis=1)


def link(evidence: Evidence, config: LinkingConfig, rng: np.random.Generator) -> Links:
    masks = _on_landmarks(evidence, config.landmarks, rng)
    tracks = masks[:0]
    for start in range(0, len(masks), _BATCH):
        tracks = _agglomerate(tracks + masks[start : start + _BATCH], config)
        tracks = tracks[tracks.counts.sum(axis=1) > 1]
    ious = _ious(tracks.holds @ masks.holds.T, tracks, masks, config.doubt).tocoo()
    ranked = np.argsort(-ious.data)[: np.count_nonzero(ious.data > config.match_iou)]
    _, firsts = np.unique([ious.row[ranked], evidence.views[ious.col[ranked]]], axis=1, return_index=True)
    best = ranked[firsts]
    chances = (tracks.shown / tracks.sizes[:, None]).clip(max=1)
    chances[ious.row[best], evidence.views[ious.col[best]]] = 1
    return Links(sparse.csr_array((ious.data[best], (ious.row[best], ious.col[best])), ious.shape), chances.sum(axis=1))


def _on_landmarks(evidence: Evidence, count: int, rng: np.random.Generator) -> _Tracks:
    """Each mask as a track of its own, on a sample of Gaussians of which every mask gets an equal share."""
    need = 1 / evidence.areas.clip(min=1e-9) @ evidence.mass
    odds = (need * count / max(need.sum(), 1)).clip(max=1)
    landmarks = np.flatnonzero(rng.random(len(odds)) < odds)
    seen, mass = evidence.seen[:, landmarks].toarray(), evidence.mass[:, landmarks].tocoo()
    # A product of two is (the share of its peak that each view sees) x peak / odds, which undoes the sampling.
    clarity = seen / np.sqrt(evidence.peaks[landmarks] * odds[landmarks], dtype=np.float32)
    is_inside = mass.data > seen[evidence.views[mass.row], mass.col] / 2
    rows, columns = mass.row[is_inside], mass.col[is_inside]
    holds = sparse.csr_array((clarity[evidence.views[rows], columns], (rows, columns)), mass.shape)
    return _Tracks(holds, holds @ clarity.T, np.eye(len(seen), dtype=np.float32)[evidence.views])


def _ious(shared: sparse.csr_array, first: _Tracks, second: _Tracks, doubt: float) -> sparse.csr_array:
    """Intersections over unions, each summed over all pairs of masks. A pair with no common sight adds to neither."""
    rows, columns = shared.tocoo().coords
    both = np.hstack([first.shown, first.counts]) @ np.hstack([second.counts, second.shown]).T
    unions = both[rows, columns] - shared.data + doubt * np.sqrt(first.sizes[rows] * second.sizes[columns])
    return sparse.csr_array((shared.data / unions, shared.indices, shared.indptr), shared.shape)


def _agglomerate(tracks: _Tracks, config: LinkingConfig) -> _Tracks:
    """Merge the tracks that are each other's best match, until no match is good enough."""
    shared = tracks.holds @ tracks.holds.T
    while len(tracks):
        ious = _ious(shared, tracks, tracks, config.doubt).toarray()
        ious[tracks.are_rivals() & (ious < config.rival_iou)] = 0
        np.fill_diagonal(ious, config.min_iou)
        own, best = np.arange(len(tracks)), ious.argmax(axis=1)
        firsts, numbers = np.unique(np.where(best[best] == own, np.minimum(own, best), own), return_inverse=True)
        if len(firsts) == len(tracks):
            break
        merger = sparse.csr_array((np.ones(len(own), np.float32), (numbers, own)))
        tracks, shared = tracks.merged(merger), merger @ shared @ merger.T
    return tracks
