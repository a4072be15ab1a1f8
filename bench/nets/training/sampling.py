"""Grid sampling: one point from each occupied cell."""

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.random import Generator

Chosen = Int[np.ndarray, "cells"]
"""The index of a point in each cell."""


class Cells:
    def __init__(self, positions: Float[np.ndarray, "n 3"], side: float) -> None:
        grid = np.floor(positions / side).astype(np.int64)
        self.grid: Int[np.ndarray, "n 3"] = grid - grid.min(axis=0)
        keys = np.ravel_multi_index(tuple(self.grid.T), tuple(self.grid.max(axis=0) + 1))
        _, self.of_point, self.sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self._starts = self.sizes.cumsum() - self.sizes

    @property
    def share_with_a_choice(self) -> float:
        """Weights change nothing in the other cells."""
        return float((self.sizes > 1).mean())

    def sample(
        self, rng: Generator, weights: Float[np.ndarray, "n"] | None = None, first: Bool[np.ndarray, "n"] | None = None
    ) -> Chosen:
        """In proportion to `weights`, and evenly where a cell's are all zero. Points marked `first` beat all others."""
        # Of exponential waiting times with these rates, each is the shortest in proportion to its rate.
        waits = rng.standard_exponential(len(self.of_point))
        keys = [waits]
        if weights is not None:
            keys.append(np.divide(waits, weights, out=np.full_like(waits, np.inf), where=weights > 0))
        if first is not None:
            keys.append(~first)
        return self._ordered(*keys)[self._starts]

    def fragments(self, weights: Float[np.ndarray, "n"] | None = None) -> Int[np.ndarray, "fragments cells"]:
        """Samples that together hold every point, always the same ones. The first has each cell's heaviest."""
        turns = np.arange(self.sizes.max())[:, None] % self.sizes
        return self._ranked(weights)[self._starts + turns]

    def representatives(self, weights: Float[np.ndarray, "n"] | None = None) -> Chosen:
        """The first of the `fragments`."""
        return self._ranked(weights)[self._starts]

    def _ranked(self, weights: Float[np.ndarray, "n"] | None) -> Int[np.ndarray, "n"]:
        # Files list points in a spatial order, so ties are broken by lot, as in training, but always by the same lot.
        lots = np.random.default_rng(0).random(len(self.of_point))
        return self._ordered(lots) if weights is None else self._ordered(lots, -weights)

    def _ordered(self, *keys: np.ndarray) -> Int[np.ndarray, "n"]:
        """By cell, and within it by the last key first."""
        return np.lexsort((*keys, self.of_point))
