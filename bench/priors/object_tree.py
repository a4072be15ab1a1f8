"""TreeGaussian's object tree (section 3.1): one view's masks, made strictly nested."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Int, Int32
from pydantic import Field

from bench.config import Config


class TreeConfig(Config):
    fill: bool = True
    """Fill each level's gaps from the other levels."""
    edges: bool = True
    """Clear the pixels on each mask's edge."""
    cut: bool = True
    """Clear a level wherever the level above it is clear."""
    min_share: float = Field(0.0002, ge=0, lt=1)
    """Drop nodes under this share of the image. The paper's 2,500 pixels are 0.35% of a LERF frame."""


@dataclass(frozen=True, eq=False)
class ObjectTree:
    """Nodes are numbered depth first. Each is the part of one mask that lies in its parent."""

    shape: tuple[int, int]
    lengths: Int32[np.ndarray, "runs"]
    """Of the runs of pixels, in reading order, along which no level changes."""
    runs: Int32[np.ndarray, "levels runs"]
    """The node over each run at each level; -1 is none."""
    parents: Int[np.ndarray, "nodes"]
    """-1 for a root."""
    masks: Int[np.ndarray, "nodes"]
    """The mask that each node was cut from."""

    def __len__(self) -> int:
        return len(self.parents)

    @property
    def labels(self) -> Int32[np.ndarray, "levels height width"]:
        """The node over each pixel. Each use decodes them anew."""
        return self.runs.repeat(self.lengths, axis=1).reshape(-1, *self.shape)


def build_object_tree(mask_labels: Int[np.ndarray, "levels height width"], config: TreeConfig) -> ObjectTree:
    maps = list(mask_labels.astype(np.int16))
    if config.fill:
        maps = _filled(maps)
    if config.edges:
        maps = [np.where(_is_edge(level), -1, level) for level in maps]

    pixels = np.reshape(maps, (len(maps), -1))
    starts = np.flatnonzero(np.append(True, (pixels[:, 1:] != pixels[:, :-1]).any(axis=0)))
    runs, lengths = pixels[:, starts], np.diff(starts, append=pixels.shape[1]).astype(np.int32)

    stride = int(runs.max(initial=0)) + 1
    nodes: list[tuple[int, int]] = []  # (parent, mask), level by level
    labels = np.full(runs.shape, -1, np.int32)
    above = labels[0].copy()
    for depth, level in enumerate(runs):
        inside = (level >= 0) & (above >= 0) if depth and config.cut else level >= 0
        pairs = (above[inside] + 1) * stride + level[inside]
        areas = np.bincount(pairs, lengths[inside])
        kept = np.flatnonzero((areas > 0) & (areas >= config.min_share * pixels.shape[1]))
        numbers = np.full(len(areas), -1, np.int32)
        numbers[kept] = len(nodes) + np.arange(len(kept))
        labels[depth][inside] = numbers[pairs]
        nodes += [(pair // stride - 1, pair % stride) for pair in kept.tolist()]
        above = labels[depth]

    parents, masks = np.array(nodes, int).reshape(-1, 2).T
    order = np.array(_depth_first(parents, -1), int)
    rank = np.append(np.argsort(order), -1).astype(np.int32)
    return ObjectTree(mask_labels.shape[1:], lengths, rank[labels], rank[parents[order]], masks[order])


def _filled(maps: list[np.ndarray]) -> list[np.ndarray]:
    """The top level takes from the nearest finer one that has a mask; every other level from the one above it."""
    top = maps[0]
    for finer in maps[1:]:
        top = np.where(top < 0, finer, top)
    filled = [top]
    for level in maps[1:]:
        filled.append(np.where(level < 0, filled[-1], level))
    return filled


def _is_edge(level: np.ndarray) -> np.ndarray:
    """Whether any of a pixel's eight neighbours differs from it."""
    return cv2.morphologyEx(level, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) != 0


def _depth_first(parents: np.ndarray, node: int) -> list[int]:
    children = np.flatnonzero(parents == node).tolist()
    return [below for child in children for below in (child, *_depth_first(parents, child))]
