"""The best selections of Gaussians for labelled frames, found with the labels in hand.

The search is short, so each result is a lower bound of the best. The IoU of what it finds is exact.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Float
from scipy import sparse

from bench.datasets.dataset import LabelledFrame
from bench.methods.method import Selection
from bench.metrics.masks import iou
from bench.protocols.pixels import weight_bands
from bench.protocols.selection import VISIBLE_WEIGHT, drawn_alone, stored_pixels
from bench.protocols.subject import Subject
from bench.scene.view import Mask, View
from bench.store.cache import Arrays

_SHARES = (0.3, 0.5, 0.65, 0.8, 0.9)
_GROUPS_TRIED = 3


@dataclass(frozen=True, eq=False)
class Search:
    subject: Subject
    pairs: Sequence[tuple[LabelledFrame, str]]
    respects_occlusion: bool

    def votes(self) -> Arrays:
        """Each Gaussian's blend weight inside each pair's mask, and in each whole frame. No model is needed."""
        inside, shown = [], []
        for frame in self._frames:
            view = self.subject.views[frame.view]
            pixels, weights = stored_pixels(view), self._weights(view)
            count = partial(np.bincount, minlength=weights.shape[0])
            masks = [frame.masks[text] for other, text in self.pairs if other is frame]
            inside += [sparse.csr_array(count(pixels[mask])[None].astype(np.float32)) @ weights for mask in masks]
            shown.append(count(pixels.ravel()).astype(np.float32) @ weights)
        stacked = sparse.vstack(inside, "csr")
        return {"data": stacked.data, "indices": stacked.indices, "indptr": stacked.indptr, "shown": np.array(shown)}

    def best_selections(self, votes: Arrays) -> dict[str, float]:
        """Each query's mean IoU, for the Gaussians with enough of their weight inside its masks."""
        inside, candidates = _inside(votes), {}
        for text, (rows, frames) in self._queries.items():
            share = inside[rows].sum(axis=0) / votes["shown"][frames].sum(axis=0).clip(min=1e-12)
            candidates[text] = [np.flatnonzero(share > least) for least in _SHARES]
        return self._best(candidates)

    def best_groups(self, votes: Arrays, groups: sparse.csr_array) -> dict[str, float]:
        """Each query's mean IoU, for the best of the few groups whose visible weight fits its masks best."""
        members = groups.astype(np.float32)
        shared, shown = (members @ _inside(votes).T).toarray(), members @ votes["shown"].T
        areas, candidates = np.array([frame.masks[text].sum() for frame, text in self.pairs]), {}
        for text, (rows, frames) in self._queries.items():
            fit = (shared[:, rows] / (shown[:, frames] + areas[rows] - shared[:, rows])).mean(axis=1)
            # Equal fits are copies of one group, which would crowd out the others.
            values, first = np.unique(fit, return_index=True)
            candidates[text] = [groups[[row]].indices for row in first[values > 0][-_GROUPS_TRIED:]]
        return self._best(candidates)

    def _best(self, candidates: Mapping[str, Sequence[np.ndarray]]) -> dict[str, float]:
        ious: dict[str, list[list[float]]] = {text: [] for text in candidates}
        for frame in self._frames:
            draw = self._drawing(self.subject.views[frame.view])
            for text in (text for other, text in self.pairs if other is frame):
                ious[text].append([iou(draw(self._selection(c)), frame.masks[text]) for c in candidates[text]])
        return {text: float(np.mean(table, axis=0).max(initial=0)) for text, table in ious.items()}

    def _drawing(self, view: View) -> Callable[[Selection], Mask]:
        if not self.respects_occlusion:
            return partial(drawn_alone, self.subject, view=view)
        # One trace serves every candidate, where the protocol would draw the full scene for each.
        weights, pixels = self._weights(view).tocsc(), stored_pixels(view)
        return lambda selection: (weights[:, np.flatnonzero(selection)].sum(axis=1) > VISIBLE_WEIGHT)[pixels]

    def _weights(self, view: View) -> Float[sparse.csr_array, "pixels gaussians"]:
        return sparse.vstack(list(weight_bands(self.subject.gaussians, view.camera)), "csr")

    def _selection(self, members: np.ndarray) -> Selection:
        return np.bincount(members, minlength=len(self.subject.gaussians)) > 0

    @property
    def _frames(self) -> list[LabelledFrame]:
        return list(dict.fromkeys(frame for frame, _ in self.pairs))

    @property
    def _queries(self) -> dict[str, tuple[list[int], list[int]]]:
        """The numbers of each query's pairs, and of their frames."""
        frames, found = self._frames, {text: (list[int](), list[int]()) for _, text in self.pairs}
        for row, (frame, text) in enumerate(self.pairs):
            found[text][0].append(row)
            found[text][1].append(frames.index(frame))
        return found


def _inside(votes: Arrays) -> Float[sparse.csr_array, "pairs gaussians"]:
    shape = len(votes["indptr"]) - 1, votes["shown"].shape[1]
    return sparse.csr_array((votes["data"], votes["indices"], votes["indptr"]), shape)
