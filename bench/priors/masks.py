"""One view's masks at whole, part and subpart level."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Int, Int16, UInt8

from bench.scene.view import Mask


@dataclass(frozen=True, eq=False)
class Masks:
    labels: Int16[np.ndarray, "3 height width"]
    """The index of the mask over each pixel at each level, the whole level first; -1 is none."""
    bits: UInt8[np.ndarray, "masks height bytes"]
    """Each mask in full, with what others paint over, eight pixels to a byte."""

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, index: int) -> Mask:
        return np.unpackbits(self.bits[index], axis=1, count=self.labels.shape[2]).view(bool)

    @staticmethod
    def painted(masks: Sequence[Mask], levels: Sequence[int], height: int, width: int) -> Masks:
        """Within a level, later masks paint over earlier ones."""
        labels = np.full((3, height, width), -1, np.int16)
        bits = np.zeros((len(masks), height, -(-width // 8)), np.uint8)
        for index, (mask, level) in enumerate(zip(masks, levels, strict=True)):
            labels[level][mask] = index
            bits[index] = np.packbits(mask, axis=1)
        return Masks(labels, bits)

    @staticmethod
    def from_labels(labels: Int[np.ndarray, "3 height width"], count: int) -> Masks:
        _, height, width = labels.shape
        bits = np.zeros((count, height, -(-width // 8)), np.uint8)
        for index in range(count):
            bits[index] = np.packbits((labels == index).any(axis=0), axis=1)
        return Masks(labels.astype(np.int16), bits)


def without_specks(mask: Mask, min_area: float) -> Mask:
    """Fill holes, then drop islands, under `min_area` pixels. The largest island always stays."""
    _, holes, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8))
    mask = mask | (stats[:, cv2.CC_STAT_AREA] < min_area)[holes]
    _, islands, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    return mask & (areas >= min(min_area, areas[1:].max(initial=0)))[islands]


def shared_pixels(masks: Sequence[Mask]) -> Int[np.ndarray, "masks masks"]:
    """The size of each pair's intersection; the diagonal holds the areas."""
    packed = np.array([np.packbits(mask) for mask in masks])
    return np.array([np.bitwise_count(packed & row).sum(axis=1, dtype=np.int64) for row in packed])
