"""Consistent segmentation detection (section 3.3)."""

from enum import IntEnum

import numpy as np
from jaxtyping import Bool, Int
from scipy.ndimage import convolve1d

_MIN_SHARE_OF_MASK = 0.3
_MIN_SHARE_OF_NODE = 0.15
_MIN_PIXELS = 12


class Mode(IntEnum):
    UNDER = -1
    """Fewer masks than the neighbouring views have: push only."""
    OPTIMAL = 0
    OVER = 1
    """More masks: pull only."""


def matched_masks(
    overlaps: Int[np.ndarray, "nodes masks"], mask_areas: Int[np.ndarray, "masks"]
) -> Bool[np.ndarray, "nodes masks"]:
    """A mask divides a node if the node shows in much of it, or it covers much of the node."""
    node_areas = overlaps.sum(axis=1, keepdims=True)
    is_large = (overlaps > _MIN_SHARE_OF_MASK * mask_areas) | (overlaps > _MIN_SHARE_OF_NODE * node_areas)
    return is_large & (overlaps >= _MIN_PIXELS)


def reference_splits(splits: Int[np.ndarray, "views nodes"], window: int) -> Int[np.ndarray, "views nodes"]:
    """The split numbers' rounded mean over a sliding window. A view that does not see a node (0) has no say."""
    reference = np.zeros_like(splits)
    for node, column in enumerate(splits.T):
        seen = np.flatnonzero(column)
        sums, counts = convolve1d([column[seen], np.ones_like(seen)], np.ones(window), mode="constant")
        reference[seen, node] = (2 * sums + counts) // (2 * counts)
    return reference


def modes(splits: Int[np.ndarray, "views nodes"], reference: Int[np.ndarray, "views nodes"]) -> Int[np.ndarray, "*n"]:
    """Each is a `Mode`."""
    return np.sign(splits - reference)
