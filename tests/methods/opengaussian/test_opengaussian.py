from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from bench.methods.method import Click, Query
from bench.methods.opengaussian.association import find_matches, pooled
from bench.methods.opengaussian.clusters import Level
from bench.methods.opengaussian.codebook import Codebook
from bench.methods.opengaussian.config import PRESETS, AssociationConfig, SelectionConfig
from bench.methods.opengaussian.hierarchy import Hierarchy
from bench.methods.opengaussian.method import OpenGaussian
from bench.methods.opengaussian.model import LeafModel, inliers
from bench.methods.opengaussian.supervision import Supervision
from bench.metrics.masks import iou

CONFIG = PRESETS["default"]


def exact_features(labels):
    return torch.eye(6)[labels]


@pytest.fixture(scope="module")
def supervision(wall):
    return Supervision.of(wall.scene, 0, CONFIG, np.random.default_rng(0))


def test_a_fit_selects_wholes_and_parts(wall):
    changes = {"features.steps": 100, "roots.size": 8, "roots.steps": 20, "leaves.steps": 20, "leaves.size": 1}
    coarse = {"association.alpha": 0.5, "selection.max_scale": 1, "selection.outliers": False}  # As the wall is.
    method = OpenGaussian(CONFIG.changed(changes | coarse))
    model = method.load(method.fit(wall.scene, 0).arrays())
    assert iou(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2) > 0.75
    assert iou(model.select_by_click(wall.click(1, 1), "whole"), wall.wholes == 0) > 0.75
    assert iou(model.select_by_text(wall.query("part 5"), "part"), wall.parts == 5) > 0.75
    assert (model.label_points([wall.query(f"thing {i}") for i in range(4)], "whole") == wall.wholes).mean() > 0.9
    assert not model.select_by_text(wall.query("thing 2"), "subpart").any()  # The wall has no such masks.


def test_roots_part_what_is_far_apart_and_leaves_what_is_unlike(wall, supervision):
    """The two things on the left have the features of the two on the right."""
    config = CONFIG.changed({"roots.size": 2, "roots.steps": 0, "leaves.steps": 0, "position_weight": 1})
    squeezed = replace(wall.gaussians, means=torch.tensor(wall.wholes // 2 * 10.0)[:, None].float())
    hierarchy = Hierarchy(supervision, config, np.random.default_rng(0), torch.Generator())
    features = exact_features(wall.wholes % 2)

    _, roots = replace(hierarchy, supervision=replace(supervision, gaussians=squeezed)).roots(features)
    _, leaves, is_shown = hierarchy.leaves(features, roots, supervision.targets(features, 1))
    assert np.array_equal(roots == roots[0], wall.wholes < 2)
    assert np.array_equal(leaves[:, None] == leaves, wall.wholes[:, None] == wall.wholes)
    assert is_shown.all()


def test_the_codebook_draws_centres_and_passes_gradients_straight_through():
    features = torch.tensor([[0.0, 0], [0, 2], [9, 9], [9, 7]])
    codebook = Codebook(features, features[:, :0], np.zeros(4, int), [2], np.random.default_rng(0))
    own, slopes = features[[0, 3]].requires_grad_(), torch.tensor([[1.0, 2], [3, 4]])
    quantised = codebook.quantised(torch.tensor([0, 3]), own)
    assert quantised.tolist() == [[0, 1], [9, 8]]
    assert torch.equal(torch.autograd.grad(quantised, own, slopes)[0], slopes)

    codebook.refine(features[[0, 2, 2, 3]])
    assert (codebook.clusters() == codebook.clusters()[0]).tolist() == [True, False, False, False]


def test_a_mask_of_mixed_features_is_discarded_unless_it_is_large(wall):
    supervision = Supervision.of(wall.scene, 1, CONFIG, np.random.default_rng(0))
    features = exact_features(np.where(wall.parts == 0, np.arange(256) % 16 // 4, 0))
    assert supervision.targets(features, 0.006)[0].kept.all()

    rays = supervision.rays[0]
    dwarfed = replace(rays, areas=rays.areas * np.where(rays.masks == 7, 2, 1))
    targets = replace(supervision, sights=supervision.sights[:1], rays=[dwarfed]).targets(features, 0.006)
    assert targets[0].kept.tolist() == [False] + [True] * 7


def test_a_match_needs_both_outline_and_feature(wall, supervision):
    clusters = np.where(np.arange(256) == 0, 4, wall.wholes)  # The fifth is a speck of the first thing.
    targets = supervision.targets(exact_features(wall.wholes), 1)
    colours = (np.eye(6)[[0, 1, 2, 5, 0]] + 1) / 2  # The fourth has the wrong feature.
    matches = find_matches(supervision, clusters, colours, targets, np.ones((3, 5), bool), CONFIG.association)
    assert list(map(len, matches)) == [3, 3, 3, 0, 0]
    assert np.allclose(pooled(matches, 256, CONFIG.association)[1], wall.query("thing 1").embedding, atol=1e-6)


def test_the_median_is_of_the_largest_masks():
    matches = [(area, np.eye(2)[int(area > 4)]) for area in range(8)]
    assert pooled([matches], 2, AssociationConfig(pooling="median")).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1, 3]),
        ({"candidates": 2}, [1]),
        ({"reach": 9}, [1, 2, 3]),
        ({"max_scale": 0.3}, [1]),
        ({"min_gaussians": 3}, []),
    ],
)
def test_selection_joins_like_leaves_among_the_best_and_filters_them(changes, expected):
    """A Gaussian for each leaf, in order of cosine. The first was matched in too few views."""
    leaves, centres = np.arange(4), np.array([[0.0], [0], [5], [0.5]])
    level = Level(leaves, centres, centres, -leaves[:, None], leaves > 0, leaves)
    config = SelectionConfig(max_scale=1, min_gaussians=1, reach=0.9).changed(changes)
    model = LeafModel({"whole": level}, np.eye(4, 3), leaves / 10, config)
    assert np.flatnonzero(model.select_by_text(Query("", np.ones(1)), "whole")).tolist() == expected
    assert not model.select_by_click(Click(np.empty(0, int), np.empty(0)), "whole").any()


def test_outliers_are_those_of_the_full_table_of_distances(monkeypatch):
    monkeypatch.setattr("bench.methods.opengaussian.model._CHUNK", 64)
    points = np.random.default_rng(0).standard_t(4, (300, 3))
    table = np.sort(cdist(points, points, "sqeuclidean"))[:, :17]
    expected = table.mean(axis=1) < table.mean() + table.std()
    assert not expected.all()
    assert np.array_equal(inliers(points), expected)
