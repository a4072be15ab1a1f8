import numpy as np
import pytest
import torch

from bench.methods.common.patches import Patches, cast_batches
from bench.methods.garfield.config import GarfieldConfig
from bench.methods.garfield.grouping import Lesson
from bench.methods.garfield.sizes import mask_sizes, normal_scores, size_quantiles
from bench.metrics.masks import iou


@pytest.fixture(scope="module")
def model(fit):
    return fit("garfield", {"steps": 250, "batch": 1024})


@pytest.fixture(scope="module")
def view(wall):
    masks, camera = wall.scene.views[1].masks()
    patches = Patches.of(masks, 0)
    (batch,) = cast_batches(wall.gaussians, camera, patches, GarfieldConfig(), np.random.default_rng(0))
    return batch, patches, mask_sizes(wall.gaussians.means, patches, [batch])


def test_a_masks_size_is_its_spread_in_space(view):
    # The middle 68% of a rectangle's width and height.
    expected = [0.68 * np.hypot(0.5, 0.5)] * 4 + [0.68 * np.hypot(0.5, 0.25)] * 8
    np.testing.assert_allclose(view[2], expected, rtol=0.15)


def test_sizes_are_mapped_to_a_normal_distribution():
    sizes = np.random.default_rng(0).exponential(0.1, 2000).astype(np.float32)
    scores = normal_scores(torch.from_numpy(np.sort(sizes)), torch.from_numpy(size_quantiles(sizes, 2)))
    assert (scores.diff() >= 0).all()
    np.testing.assert_allclose(np.quantile(scores, [0.16, 0.5, 0.84]), [-1, 0, 1], atol=0.05)


def test_a_ray_takes_one_of_its_masks_at_a_size_above_the_next_smaller_ones(view):
    batch, patches, sizes = view
    lesson = Lesson.of(batch, patches, sizes, 2, 4)
    masks, drawn = (tensor.numpy().ravel() for tensor in lesson.draw(torch.Generator().manual_seed(0)))
    held = patches.masks[lesson.patches.flatten()]
    assert held[np.arange(len(masks)), masks].all()
    is_part, part_sizes = masks >= 4, sizes[4 + held[:, 4:].argmax(axis=1)]
    assert ((np.where(is_part, 0, part_sizes) <= drawn) & (drawn <= sizes[masks])).all()
    assert is_part.mean() == pytest.approx(np.log(16) / (np.log(16) + np.log(8)), abs=0.06)
    assert (Lesson.of(batch, patches, sizes, sizes[:4].min(), 4).draw(torch.Generator())[0] >= 4).all()


def test_two_parts_are_apart_at_a_small_size_and_together_at_a_large_one(wall, model):
    def cosines(size):
        vectors = model.head(model.features, size)
        return [np.median(vectors[wall.parts == part] @ vectors[16 + 3]) for part in (0, 1, 2)]

    (own, sibling, _), (_, joined, stranger) = cosines(0.2), cosines(0.4)
    assert min(own, joined) > 0.95
    assert max(sibling, stranger) < 0.7


def test_the_runs_scale_sets_the_size_of_a_click(wall, model):
    assert iou(model.select_by_click(wall.click(3, 1), "whole"), wall.wholes == 0) > 0.8
    assert iou(model.select_by_click(wall.click(3, 1), "part"), wall.parts == 0) > 0.8
    assert iou(model.select_by_text(wall.query("part 6"), "part"), wall.parts == 6) > 0.8
