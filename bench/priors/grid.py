"""LangSplat's masks: dense grids of prompts, with each of SAM's three outputs filtered as a level of its own."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from jaxtyping import Bool, Float, Int, UInt8
from torchvision.ops import masks_to_boxes, nms

from bench.priors.config import MaskConfig
from bench.priors.masks import Masks, shared_pixels, without_specks
from bench.priors.sam import Sam, stability
from bench.scene.view import Image, Mask

_CROP_OVERLAP = 512 / 1500
_EDGE_TOLERANCE = 20  # pixels
_BOX_IOU = 0.7
_MIN_REGION = 100  # pixels

Box = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class _Candidate:
    bits: UInt8[np.ndarray, "h bytes"]
    """Within its crop, packed, because a grid yields thousands."""
    crop: Box
    box: Float[np.ndarray, "4"]
    predicted_iou: float
    stability: float

    def mask(self, height: int, width: int) -> Mask:
        x0, y0, x1, y1 = self.crop
        mask = np.zeros((height, width), bool)
        mask[y0:y1, x0:x1] = np.unpackbits(self.bits, axis=1, count=x1 - x0)
        return mask


def grid_masks(sam: Sam, image: Image, config: MaskConfig) -> Masks:
    height, width = image.shape[:2]
    slots: list[list[_Candidate]] = [[], [], []]
    slot_areas = np.zeros(3)
    for crop in _crops(height, width):
        found, areas = _prompt_crop(sam, image, crop, config)
        slot_areas += areas
        for slot, candidates in zip(slots, found, strict=True):
            best = _suppress([c.box for c in candidates], [c.predicted_iou for c in candidates])
            slot.extend(candidates[i] for i in best)
    # ViT-H's outputs run from small to large, as LangSplat assumes, but ViT-B's run the other way.
    levels = [_filtered(slots[slot], height, width) for slot in np.argsort(-slot_areas)]
    level_of = [level for level, masks in enumerate(levels) for _ in masks]
    return Masks.painted([mask for masks in levels for mask in masks], level_of, height, width)


def _crops(height: int, width: int) -> list[Box]:
    overlap = int(_CROP_OVERLAP * min(height, width))
    w, h = (math.ceil((side + overlap) / 2) for side in (width, height))
    corners = product((0, w - overlap), (0, h - overlap))
    return [(0, 0, width, height), *((x, y, min(x + w, width), min(y + h, height)) for x, y in corners)]


def _prompt_crop(
    sam: Sam, image: Image, crop: Box, config: MaskConfig
) -> tuple[list[list[_Candidate]], Float[np.ndarray, "3"]]:
    """The acceptable masks of each output slot, and the total area of all its masks."""
    x0, y0, x1, y1 = crop
    is_inner_edge = np.abs(np.subtract(crop, (0, 0, image.shape[1], image.shape[0]))) > _EDGE_TOLERANCE
    sam.look_at(image[y0:y1, x0:x1])
    side = math.isqrt(config.prompts)
    ticks = (np.arange(side) + 0.5) / side
    found: list[list[_Candidate]] = [[], [], []]
    areas = np.zeros(3)
    for y in ticks:
        logits, predicted_iou = sam.prompt(np.array([(x, y) for x in ticks]))
        areas += (logits > 0).sum((0, 2, 3)).cpu().numpy()
        for prompt, slot in torch.nonzero(predicted_iou > config.min_iou).tolist():
            laid = sam.resize(logits[prompt, slot][None], y1 - y0, x1 - x0)
            stable, mask = float(stability(laid)), (laid > 0).cpu()
            if stable < config.min_stability or not mask.any():
                continue
            box = masks_to_boxes(mask)[0].numpy() + np.array([x0, y0, x0, y0])
            if not (is_inner_edge & (np.abs(box - crop) <= _EDGE_TOLERANCE)).any():
                bits = np.packbits(mask[0].numpy(), axis=1)
                found[slot].append(_Candidate(bits, crop, box, float(predicted_iou[prompt, slot]), stable))
    return found, areas


def _suppress(boxes: list[np.ndarray], scores: list[float]) -> list[int]:
    corners = torch.tensor(np.array(boxes), dtype=torch.float32).view(-1, 4)
    return nms(corners, torch.tensor(scores, dtype=torch.float32), _BOX_IOU).tolist()


def _filtered(candidates: list[_Candidate], height: int, width: int) -> list[Mask]:
    if not candidates:
        return []
    smallness = [1 / ((c.crop[2] - c.crop[0]) * (c.crop[3] - c.crop[1])) for c in candidates]
    candidates = [candidates[i] for i in _suppress([c.box for c in candidates], smallness)]
    masks = [without_specks(c.mask(height, width), _MIN_REGION) for c in candidates]
    unchanged = [float(np.array_equal(m, c.mask(height, width))) for m, c in zip(masks, candidates, strict=True)]
    kept = _suppress([masks_to_boxes(torch.from_numpy(mask)[None])[0].numpy() for mask in masks], unchanged)
    scores = np.array([candidates[i].predicted_iou * candidates[i].stability for i in kept])
    survives = surviving(shared_pixels([masks[i] for i in kept]), scores)
    return [masks[i] for i in np.array(kept)[survives]]


def surviving(shared: Int[np.ndarray, "masks masks"], scores: Float[np.ndarray, "masks"]) -> Bool[np.ndarray, "masks"]:
    """LangSplat's mask suppression. It is not greedy: a dropped mask still suppresses others."""
    areas = shared.diagonal()
    iou = shared / (areas[:, None] + areas - shared)
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    is_duplicate = ((iou > 0.8) & (rank < rank[:, None])).any(axis=1)
    is_fragment = ((shared >= 0.85 * areas[:, None]) & (shared < 0.5 * areas)).any(axis=1)
    return (scores > 0.7) & ~is_duplicate & ~is_fragment
