"""Arrays whose rows are vectors."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

_CHUNK = 4096  # rows


def lengths(vectors: Float[np.ndarray, "*n d"]) -> Float[np.ndarray, "*n 1"]:
    """Never quite zero, so that dividing by them leaves a zero vector as it is."""
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors)).clip(min=1e-12)[..., None]


def unit(vectors: Float[np.ndarray, "*n d"]) -> Float[np.ndarray, "*n d"]:
    return vectors / lengths(vectors)


def group_means(
    values: Float[np.ndarray, "n d"], groups: Int[np.ndarray, "n"], weights: Float[np.ndarray, "n"] | None = None
) -> Float[np.ndarray, "groups d"]:
    """Zero for a group with no weight."""
    weights = np.ones(len(groups)) if weights is None else weights
    sums = np.stack([np.bincount(groups, weights * column) for column in values.T], axis=1)
    return sums / np.bincount(groups, weights).clip(min=1e-30)[:, None]


def in_chunks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """So that a wide intermediate result is never held for every Gaussian or pixel."""
    return np.concatenate([function(chunk) for chunk in np.split(rows, range(_CHUNK, len(rows), _CHUNK))])
