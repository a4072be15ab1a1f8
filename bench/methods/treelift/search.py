"""From the node that fits a text best to the nodes that the text means."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy import sparse

from bench.methods.method import Selection
from bench.methods.treelift.naming import Names

_LARGEST_PART = 0.7  # Of a whole. More is another reading of the whole itself.
_SAME_LOOK = 0.9  # A piece that is this like its holder is a fragment, and no part.
_NEARLY_AS_WELL = 1.5  # In spreads, under the best score.
_MIN_LIKENESS = 0.5
_MIN_RELEVANCE = 0.75  # Of the best node's own Gaussians.
_MIN_NOVELTY = 0.1  # A node that adds a smaller share of itself would only widen the outline.


@dataclass(frozen=True, eq=False)
class Search:
    """How well each node answers one text."""

    members: sparse.csr_array
    names: Names
    fits: Float[np.ndarray, "nodes"]
    alone: Float[np.ndarray, "nodes"]
    """Each node's own score."""
    scores: Float[np.ndarray, "nodes"]
    """The same in context, and -inf for a node that is out of the question."""

    @property
    def best(self) -> int:
        return int(self.scores.argmax())

    def among_parts(self, whole: int | None = None) -> Search:
        """Of one node or of any. It stays as it is if its best node neither has a part nor is one.

        Both the part and its whole should fit the text, but what a part shows of its whole is no credit to it.
        """
        wholes = np.flatnonzero(self.names.is_named) if whole is None else np.array([whole])
        shared = (self.members[wholes].astype(np.float32) @ self.members.T).tocoo()
        holders, parts, rates = wholes[shared.row], shared.col, self.names.rates
        shares = shared.data / self._sizes[holders]
        is_part = (shared.data > self._sizes[parts] / 2) & (shares < _LARGEST_PART) & self.names.is_named[parts]
        is_part &= rates[holders] > rates[parts] / 2  # Or else its holder is a chance union.
        is_part &= self.names.likeness(wholes)[shared.row, parts] < _SAME_LOOK
        is_part &= ~np.isin(holders, parts[is_part])  # A part that fits must not lose to its own pieces.
        holders, parts, shares = holders[is_part], parts[is_part], shares[is_part]
        scores = np.full(len(self.scores), -np.inf)
        np.maximum.at(scores, parts, self.alone[parts] + (1 - shares) * self.alone[holders])
        return replace(self, scores=scores) if self.best in holders or self.best in parts else self

    def grown(self) -> Selection:
        """The best node with more of the same: other instances, or the rest of a thing that was masked in pieces.

        A chance union fits a text as well as the thing in it does, so a node is judged by what it would add.
        """
        selection, relevance = self.gaussians_of(self.best), self._relevance()
        bar = _MIN_RELEVANCE * relevance[selection].mean()
        is_close = self.scores > self.scores[self.best] - _NEARLY_AS_WELL
        others = np.flatnonzero(is_close & (self.names.likeness(self.best) > _MIN_LIKENESS))
        for node in others[np.argsort(-self.scores[others])]:
            added = self.gaussians_of(node) & ~selection
            if added.sum() > _MIN_NOVELTY * self._sizes[node] and relevance[added].mean() > bar:
                selection |= added
        return selection

    def gaussians_of(self, node: int) -> Selection:
        return self.members[[node]].toarray()[0]

    @property
    def _sizes(self) -> np.ndarray:
        return np.diff(self.members.indptr)

    def _relevance(self) -> Float[np.ndarray, "gaussians"]:
        """The mean fit of the nodes that hold each Gaussian, in which those that views agree on count most."""
        weights = self.names.rates * self.names.is_named
        sums = (weights * np.where(self.names.is_named, self.fits, 0)) @ self.members
        return sums / (weights @ self.members).clip(min=1e-9)
