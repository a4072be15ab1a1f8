"""Means over groups of rows."""

import numpy as np
from jaxtyping import Float, Int


def group_means(
    values: Float[np.ndarray, "n d"], groups: Int[np.ndarray, "n"], weights: Float[np.ndarray, "n"] | None = None
) -> Float[np.ndarray, "groups d"]:
    """Zero for a group with no weight."""
    weights = np.ones(len(groups)) if weights is None else weights
    sums = np.stack([np.bincount(groups, weights * column) for column in values.T], axis=1)
    return sums / np.bincount(groups, weights).clip(min=1e-30)[:, None]
