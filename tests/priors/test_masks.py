import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.metrics.masks import iou
from bench.priors.adaptive import adaptive_masks
from bench.priors.config import MASK_PRESETS, MaskConfig
from bench.priors.encoders import crop
from bench.priors.grid import grid_masks, surviving
from bench.priors.masks import Masks, shared_pixels, without_specks
from bench.priors.sam import Sam
from bench.scene.view import evenly_spaced


class ColourSam(Sam):
    """Its three masks are the pixels that agree with the prompt in one, two or all three channels."""

    pads = False
    prompts = 0

    def __init__(self, order=(0, 1, 2)):
        super().__init__(torch.device("cpu"))
        self.dtype, self.order = torch.float32, list(order)

    def _encode(self, pixels):
        return pixels[0, :, 2::4, 2::4]

    def _feature_map(self):
        return self._embedding[:, 2::4, 2::4]

    def _decode(self, points):
        self.prompts += len(points)
        x, y = (points[:, 0] / 4).long().T
        agrees = (self._embedding - self._embedding[:, y, x].T[..., None, None]).abs() < 0.3
        return agrees.cumprod(dim=1)[:, self.order] * 20.0 - 10, torch.ones(len(points), 3)


def toy():
    """A mug with a handle and a spot on that, and a thin spoon."""
    image = np.zeros((256, 256, 3), np.uint8)
    image[60:200, 40:180], image[90:170, 140:180], image[110:150, 150:170] = (200, 0, 0), (200, 200, 0), (200, 200, 200)
    image[225:231, 30:120] = (100, 0, 0)
    return image


def best_iou(masks, level, truth):
    return max(iou(masks.labels[level] == index, truth) for index in range(len(masks)))


def test_adaptive_prompting_finds_thin_things_and_nested_parts_cheaply():
    image, sam = toy(), ColourSam()
    masks = adaptive_masks(sam, image, MaskConfig(prompts=500))
    truths = [(0, image[..., 0] == 200), (0, image[..., 0] == 100), (1, image[..., 1] > 0), (2, image[..., 2] > 0)]
    assert min(best_iou(masks, level, truth) for level, truth in truths) > 0.9
    assert sam.prompts < 200


def test_the_budget_of_prompts_is_kept():
    sam = ColourSam()
    adaptive_masks(sam, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), MaskConfig(prompts=11))
    assert sam.prompts == 11


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3)], ids=str)
@pytest.mark.parametrize("pads", [False, True])
def test_an_image_of_any_shape_is_segmented(shape, pads):
    sam = ColourSam()
    sam.pads = pads
    masks = adaptive_masks(sam, np.full((*shape, 3), 255, np.uint8), MaskConfig(prompts=2))
    assert masks.labels.shape == (3, *shape)
    assert sam.prompts > 0


def test_an_image_with_no_acceptable_mask_has_none():
    for generate in (adaptive_masks, grid_masks):
        masks = generate(ColourSam(), toy(), MaskConfig(prompts=4, min_iou=1))
        assert (len(masks), masks.labels.max()) == (0, -1)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_grid_levels_follow_size_whichever_way_the_outputs_run(order):
    image, sam = toy(), ColourSam(order)
    masks = grid_masks(sam, image, MASK_PRESETS["paper"].changed({"prompts": 64}))
    assert sam.prompts == 5 * 64
    assert best_iou(masks, 0, image[..., 0] == 200) > 0.95
    assert best_iou(masks, 1, image[..., 1] > 0) > 0.95 > best_iou(masks, 0, image[..., 1] > 0)


@given(st.integers(0, 10_000))
def test_suppression_equals_the_rule_pair_by_pair(seed):
    rng = np.random.default_rng(seed)
    masks = [(np.arange(30) >= a) & (np.arange(30) <= a + b) for a, b in rng.integers(0, 15, (8, 2))]
    scores = rng.uniform(0.6, 1, 8)

    def suppresses(y, x):
        shared = (masks[x] & masks[y]).sum()
        is_better_twin = scores[y] > scores[x] and iou(masks[x], masks[y]) > 0.8
        return is_better_twin or (shared >= 0.85 * masks[x].sum() and shared < 0.5 * masks[y].sum())

    expected = [scores[x] > 0.7 and not any(suppresses(y, x) for y in range(8)) for x in range(8)]
    assert surviving(shared_pixels(masks), scores).tolist() == expected


def test_masks_keep_what_is_painted_over():
    under, over = np.arange(39).reshape(3, 13) < 30, np.arange(39).reshape(3, 13) > 20
    masks = Masks.painted([under, over], [1, 1], 3, 13)
    assert np.array_equal(masks[0], under)
    assert np.array_equal(masks.labels[1] == 1, over)


def test_specks_go_and_real_holes_stay():
    clean = np.zeros((30, 30), bool)
    clean[2:22, 2:22], clean[5:12, 5:12] = True, False
    noisy = clean.copy()
    noisy[18, 18], noisy[27, 27] = False, True
    assert np.array_equal(without_specks(noisy, 10), clean)


def test_a_crop_is_centred_on_a_black_square():
    image, mask = np.full((20, 20, 3), 200, np.uint8), np.zeros((20, 20), bool)
    mask[0:3, 12:20] = True
    assert crop(image, mask, 8)[:, 0, 0].tolist() == [0, 0, 200, 200, 200, 0, 0, 0]


@given(st.integers(1, 60), st.integers(0, 70))
def test_evenly_spaced_views_are_distinct_and_ordered(count, limit):
    chosen = evenly_spaced(range(count), limit)
    assert chosen == sorted(set(chosen))
    assert len(chosen) == min(count, limit or count)
