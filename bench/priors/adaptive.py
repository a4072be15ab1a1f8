"""Adaptive prompting: ask SAM where its masks so far explain the image least."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import ndimage
from scipy.spatial.distance import cdist
from torch import Tensor

from bench.priors.config import MaskConfig
from bench.priors.masks import Masks, shared_pixels, without_specks
from bench.priors.sam import Sam, stability
from bench.scene.view import Image, Mask

_WORKING_SIDE = 256  # SAM's own output resolution
_FIRST_GRID = 3
_ROUND = 8  # prompts between two looks at what is left
_MIN_DIVISIBLE_SHARE = 0.004  # of the image; a smaller region is not searched for parts
_COLOUR_UNIT = 100.0  # the 8-bit Lab distance that counts as much as a region's width
_BARE_WEIGHT = 2.5  # how much more a prompt is worth where there is no mask at all
_MIN_PROMISE = 1.5
_DUPLICATE_IOU = 0.85
_CONTAINED = 0.85  # the share of a mask that must lie in another to be its part
_MIN_SHARE = 0.0004  # of the image; smaller masks, holes and islands are noise


@dataclass(eq=False)
class _Proposal:
    logits: Float[Tensor, "256 256"]
    mask: Bool[np.ndarray, "h w"]
    """At the working resolution."""
    area: int
    quality: float
    """Predicted IoU times stability."""


def adaptive_masks(sam: Sam, image: Image, config: MaskConfig) -> Masks:
    """A mask's level is how deeply it lies inside others: a whole inside none, a part inside a whole."""
    height, width = image.shape[:2]
    proposals = sorted(_propose(sam, image, config), key=lambda proposal: -proposal.area)
    proposals = [proposal for proposal in proposals if proposal.area >= _MIN_SHARE * proposal.mask.size]
    levels = nesting_depths([proposal.mask for proposal in proposals])
    laid = (sam.resize(p.logits[None], height, width)[0] for p, d in zip(proposals, levels, strict=True) if d < 3)
    masks = [(logits > 0).cpu().numpy() for logits in laid]
    masks = [without_specks(mask, min(_MIN_SHARE * mask.size, 0.1 * np.count_nonzero(mask))) for mask in masks]
    return Masks.painted(masks, [level for level in levels if level < 3], height, width)


def nesting_depths(masks: list[Mask]) -> list[int]:
    """The length of the longest chain of masks around each. They must come largest first."""
    depths: list[int] = []
    for index, shared in enumerate(shared_pixels(masks)):
        around = np.flatnonzero(shared[:index] > _CONTAINED * shared[index])
        depths.append(1 + max((depths[outer] for outer in around), default=-1))
    return depths


def _propose(sam: Sam, image: Image, config: MaskConfig) -> list[_Proposal]:
    """Distinct masks of any level, within the budget of prompts."""
    height, width = (max(1, round(side * _WORKING_SIDE / max(image.shape[:2]))) for side in image.shape[:2])
    colours = cv2.cvtColor(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2Lab)
    sam.look_at(image)

    ticks = (np.arange(_FIRST_GRID) + 0.5) / _FIRST_GRID
    points = np.array([(y * height, x * width) for y in ticks for x in ticks], int)
    tried = points[:0]
    proposals: list[_Proposal] = []
    while len(points := points[: config.prompts - len(tried)]):
        logits, predicted_iou = (t.flatten(0, 1) for t in sam.prompt((points[:, ::-1] + 0.5) / (width, height)))
        laid = sam.resize(logits, height, width)
        stable = stability(laid)
        good = torch.nonzero((predicted_iou > config.min_iou) & (stable > config.min_stability))[:, 0]
        masks, qualities = (laid[good] > 0).cpu().numpy(), (predicted_iou * stable)[good].tolist()
        for own, mask, quality in zip(logits[good], masks, qualities, strict=True):
            _add(proposals, _Proposal(own.clone(), mask, int(mask.sum()), quality))
        tried = np.concatenate([tried, points])
        points = _next_points(_smallest_masks(proposals, height, width), colours, tried)
    return proposals


def _add(proposals: list[_Proposal], new: _Proposal) -> None:
    """Keep the better of near-duplicates."""
    for i, old in enumerate(proposals):
        if min(old.area, new.area) > _DUPLICATE_IOU * max(old.area, new.area):
            shared = np.count_nonzero(old.mask & new.mask)
            if shared > _DUPLICATE_IOU * (old.area + new.area - shared):
                proposals[i] = max(old, new, key=lambda proposal: proposal.quality)
                return
    proposals.append(new)


def _smallest_masks(proposals: list[_Proposal], height: int, width: int) -> Int[np.ndarray, "h w"]:
    """The number, from 1, of the smallest mask over each pixel; 0 where there is none."""
    smallest = np.zeros((height, width), np.uint16)
    for number, proposal in enumerate(sorted(proposals, key=lambda proposal: -proposal.area), 1):
        smallest[proposal.mask] = number
    return smallest


def _next_points(
    smallest: Int[np.ndarray, "h w"], colours: Int[np.ndarray, "h w 3"], tried: Int[np.ndarray, "tried 2"]
) -> Int[np.ndarray, "points 2"]:
    """The next round of (row, column) prompts, the most promising first.

    A region is a connected piece with one smallest mask, or none. A region without a prompt gets one at its deepest
    point. A large one then gets more wherever it differs most, in place and colour, from the prompts that it has
    had: that is where handles, caps and missed objects lie.
    """
    interior = cv2.morphologyEx(smallest, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) == 0
    interior[[0, -1]] = interior[:, [0, -1]] = False
    regions, depth = ndimage.label(interior)[0], ndimage.distance_transform_edt(interior)
    ranked: list[tuple[float, np.ndarray]] = []
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        pixels = np.argwhere(regions[box] == number) + np.array([box[0].start, box[1].start])
        area, depths = len(pixels), depth[tuple(pixels.T)]
        earlier = tried[regions[tuple(tried.T)] == number]
        is_bare = smallest[tuple(pixels[0])] == 0
        weight = area**0.25 * (_BARE_WEIGHT if is_bare else 1)
        if not len(earlier) and depths.max() > 1:
            ranked.append((weight, pixels[depths.argmax()]))
        elif area > _MIN_DIVISIBLE_SHARE * regions.size and depths.max() > 1:
            pixels = pixels[depths > 1][:: 1 + area // 2000]
            here, there = (np.hstack([p / area**0.5, colours[tuple(p.T)] / _COLOUR_UNIT]) for p in (pixels, earlier))
            picks = _farthest(here, there, count=_ROUND if is_bare else 1)
            ranked += [(weight * novelty, pixels[i]) for i, novelty in picks if weight * novelty > _MIN_PROMISE]
    ranked.sort(key=lambda pair: -pair[0])
    return np.array([point for _, point in ranked[:_ROUND]], int).reshape(-1, 2)


def _farthest(
    candidates: Float[np.ndarray, "n d"], taken: Float[np.ndarray, "taken d"], count: int
) -> Iterator[tuple[int, float]]:
    """Farthest-point sampling: each pick's index, and its distance (at most 1) from all that came before."""
    distances = cdist(candidates, taken).min(axis=1)
    for _ in range(count):
        pick = int(distances.argmax())
        yield pick, min(1.0, distances[pick])
        distances = np.minimum(distances, np.linalg.norm(candidates - candidates[pick], axis=1))
