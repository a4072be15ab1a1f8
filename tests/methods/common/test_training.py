"""The shared rays, losses and optimiser, on random Gaussians and masks."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from bench.methods.common.adam import descend
from bench.methods.common.config import RayConfig, TrainingConfig
from bench.methods.common.language import companions
from bench.methods.common.lessons import Lesson, ranked_loss
from bench.methods.common.rays import cast_rays, sample_by_segment
from bench.methods.common.sight import Sight
from bench.methods.common.training import train
from bench.priors.object_tree import TreeConfig, build_object_tree
from bench.splat.random_scene import random_scene
from bench.splat.render import render
from bench.splat.tracing import tracer_for
from tests.priors.test_object_tree import overlapping_boxes

seeds = st.integers(0, 10_000)
COUNT = 150


def random_sight(seed):
    gaussians, camera = random_scene(seed, COUNT, 50, 40)
    tree = build_object_tree(overlapping_boxes(seed), TreeConfig(edges=False))
    return gaussians, Sight(camera, tree, tracer_for(gaussians, camera).heaviest().ravel(), None)


def random_features(dimensions=6):
    return torch.rand(COUNT, dimensions, generator=torch.Generator().manual_seed(0))


@given(seeds, st.integers(0, 2))
def test_overlaps_and_areas_count_pixels(seed, level):
    _, sight = random_sight(seed)
    nodes = np.random.default_rng(seed).integers(-1, 4, COUNT)
    visible, masks = sight.visible_nodes(nodes), sight.tree.labels[level].ravel()
    in_mask = masks[:, None] == np.arange(len(sight.tree))
    expected = (visible == np.arange(4)[:, None]).astype(int) @ in_mask
    assert np.array_equal(sight.visible_overlaps(level, nodes, 4), expected)
    assert np.array_equal(sight.overlaps(level, visible, slice(None), 4), expected)
    assert np.array_equal(sight.areas(level), in_mask.sum(axis=0))


def test_companions_share_a_mask_in_enough_of_the_views_that_show_both():
    def sight(*masks):
        """Node n shows in row n, which lies in the given mask."""
        tree = build_object_tree(np.repeat(masks, 20).reshape(1, 4, 20), TreeConfig(edges=False))
        return Sight(None, tree, np.arange(4, dtype=np.int32).repeat(20), None)

    sights = [sight(0, 0, 0, -1), sight(1, 1, 1, -1), sight(0, 0, 1, 1), sight(-1, 0, -1, -1), sight(-1, -1, -1, -1)]

    def pairs(min_agreement):
        return np.argwhere(np.triu(companions(np.arange(4), sights, 0, min_agreement), 1)).tolist()

    assert pairs(0.8) == [[0, 1]]
    # The view that parts node 2 from the others has the more exact matches, so it counts 3 to their 2 and 2.
    assert pairs(0.58) == [[0, 1]]
    assert pairs(0.56) == [[0, 1], [0, 2], [1, 2]]


def test_the_far_side_of_a_thing_stays_its_companion_though_its_rim_lies_on_the_floor():
    def sight(near, far, rim):
        """The thing is mask 0, and has a rim of `rim` pixels on the floor, which is mask 1 and node 2."""
        shown = np.repeat([near, far, far, 2], [200, 200 * (not rim), rim, 5000]).astype(np.int32)
        labels = (np.arange(len(shown)) >= 200 + 200 * (not rim)).astype(int)
        return Sight(None, build_object_tree(labels[None, None], TreeConfig(edges=False)), shown, None)

    sights = [sight(0, 1, 0), sight(0, 1, 0), sight(0, 1, 20), sight(1, 0, 20)]
    assert np.argwhere(np.triu(companions(np.arange(3), sights, 0, 0.8), 1)).tolist() == [[0, 1]]


def test_every_choice_of_a_segments_pixels_is_as_likely():
    segments, rng = np.array([0, -1, 1, 0, 0, 1, 0, 1]), np.random.default_rng(0)
    draws = Counter(tuple(sample_by_segment(segments, np.array([4, 3]), 3, rng)) for _ in range(3600))
    pairs = [combinations(np.flatnonzero(segments == segment), 2) for segment in (0, 1)]
    seconds = list(pairs[1])
    assert set(draws) == {tuple(sorted(first + second)) for first in pairs[0] for second in seconds}
    assert 150 < min(draws.values()) <= max(draws.values()) < 250


def test_with_no_least_alpha_rays_go_where_their_node_shows():
    (gaussians, sight), rng = random_sight(0), np.random.default_rng(0)
    nodes, matched = rng.integers(0, 3, COUNT), np.ones((3, len(sight.tree)), bool)
    matched[1] = matched[2, ::2] = False
    rays = cast_rays(gaussians, sight, 1, RayConfig(rays=0), rng, nodes, matched, None)
    areas = np.zeros(matched.shape, int)
    areas[rays.nodes, rays.masks] = rays.areas
    assert np.array_equal(areas, sight.visible_overlaps(1, nodes, 3) * matched)
    assert set(nodes[rays.members]) == {0, 2}


def test_descent_is_adam_on_just_the_lessons_rows():
    def loss(step, lesson, rows):
        return (rows[0] - step * rows[1]).square().sum()

    start, lesson = random_features(), SimpleNamespace(members=torch.tensor([1, 3]))
    plain = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([plain], lr=0.01, eps=1e-15)
    for step in range(10):
        optimiser.zero_grad()
        loss(step, lesson, plain[lesson.members]).backward()
        optimiser.step()
    torch.testing.assert_close(descend(start, [lesson], loss, 10, 0.01, torch.Generator()), plain)


@pytest.mark.parametrize(
    ("dimensions", "changes"), [(6, {}), (6, {"push": False}), (6, {"pull_reduction": "sum"}), (17, {})]
)
def test_the_fused_step_trains_as_autograd_does(dimensions, changes):
    config, rng = TrainingConfig(steps=12).changed(changes), np.random.default_rng(0)
    gaussians, sight = random_sight(0)
    nodes = rng.integers(0, 2, COUNT)
    fused = []
    for level in range(3):
        rays = cast_rays(gaussians, sight, level, RayConfig(rays=200), rng, nodes)
        fused.append(Lesson.of(rays, config, rays.nodes != level, rays.nodes != level - 1))
    plain = [replace(lesson, rays=replace(lesson.rays, weights=None)) for lesson in fused]
    start = random_features(dimensions)
    got, expected = (train(start, lessons, config, torch.Generator().manual_seed(0)) for lessons in (fused, plain))
    assert (expected - normalize(start)).abs().max() > 0.1
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("hardest_only", [False, True])
def test_the_ranked_loss_is_opengaussians(hardest_only):
    (gaussians, sight), features = random_sight(0), random_features()
    drawn = render(gaussians, sight.camera, (normalize(features) + 1) / 2)
    regions = [(drawn.alpha > 0.7) & torch.from_numpy(sight.tree.labels[1] == m) for m in range(len(sight.tree))]
    pixels = [drawn.image[:, region].T for region in regions if region.any()]
    means, count = [values.mean(dim=0) for values in pixels], len(pixels)
    pull = sum((values - mean).norm(dim=1).mean() for values, mean in zip(pixels, means, strict=True)) / count
    closeness = torch.tensor([[0 if a is b else 1 / (1 + (a - b).square().sum()) for b in means] for a in means])
    push = 0
    for a, b in permutations(range(count), 2):
        weight = 0.1 + 0.9 * (closeness[a] < closeness[a, b]).sum() / (count - 1)
        push += (0.1 if hardest_only and weight < 0.9 else weight) * closeness[a, b] / (count * (count - 1))

    rays = cast_rays(gaussians, sight, 1, RayConfig(rays=0, min_weight=0), np.random.default_rng(0), min_alpha=0.7)
    assert count > 3
    torch.testing.assert_close(ranked_loss(rays, features[rays.members], 0.1, hardest_only), push + 0.1 * pull)
