"""Adaptive prompting: ask SAM where its masks so far explain the image least."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from bench.priors.config import MaskConfig
from bench.priors.masks import Masks, shared_pixels, without_specks
from bench.priors.prompter import Prompter
from bench.priors.sam import Sam, stability
from bench.scene.view import Image, Mask

_WORKING_SIDE = 256  # SAM's own output resolution
_ROUND = 8  # prompts between two looks at what is left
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
    sam.look_at(image)
    prompter = Prompter(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), sam.features())
    proposals: list[_Proposal] = []
    for asked in range(0, config.prompts, _ROUND):
        points = prompter.next_points(_smallest_masks(proposals, height, width), min(_ROUND, config.prompts - asked))
        if not len(points):
            break
        logits, predicted_iou = (t.flatten(0, 1) for t in sam.prompt(points))
        laid = sam.resize(logits, height, width)
        stable = stability(laid)
        good = torch.nonzero((predicted_iou > config.min_iou) & (stable > config.min_stability))[:, 0]
        masks, qualities = (laid[good] > 0).cpu().numpy(), (predicted_iou * stable)[good].tolist()
        for own, mask, quality in zip(logits[good], masks, qualities, strict=True):
            _add(proposals, _Proposal(own.clone(), mask, int(mask.sum()), quality))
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
    smallest = np.zeros((height, width), np.int32)
    for number, proposal in enumerate(sorted(proposals, key=lambda proposal: -proposal.area), 1):
        smallest[proposal.mask] = number
    return smallest
