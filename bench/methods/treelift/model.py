"""The tree of Gaussians, and the queries that it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.config import SCALES, Scale
from bench.methods.method import Click, Query, Selection
from bench.store.cache import Arrays


@dataclass(frozen=True, eq=False)
class LiftedTree:
    starts: Int[np.ndarray, "nodes+1"]
    members: Int[np.ndarray, "entries"]
    owners: Int[np.ndarray, "scales gaussians"]
    embeddings: Float[np.ndarray, "nodes d"]

    def arrays(self) -> Arrays:
        return dict(vars(self))

    def groups(self, scale: Scale) -> sparse.csr_array:
        shape = (len(self.embeddings), self.owners.shape[1])
        return sparse.csr_array((np.ones(len(self.members), bool), self.members, self.starts), shape)

    def _select(self, nodes: np.ndarray) -> Selection:
        return self.groups("whole")[nodes].sum(axis=0) > 0

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        return self._select(np.argsort(self.embeddings @ query.embedding)[-1:])

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        owners = self.owners[SCALES.index(scale), click.gaussians]
        return self._select(np.argsort(np.bincount(owners[owners >= 0], click.weights[owners >= 0]))[-1:])

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        best = (self.embeddings @ np.array([query.embedding for query in classes]).T).argmax(axis=1)
        return np.append(best, -1)[self.owners[SCALES.index(scale)]]

    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "nodes d"]]:
        return self.owners[SCALES.index(scale)], self.embeddings

    def illustrations(self) -> Mapping[str, np.ndarray]:
        return dict(zip(SCALES, self.owners, strict=True))
