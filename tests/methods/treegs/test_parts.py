import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from bench.methods.common.clustering import cluster, nearest_donors
from bench.methods.treegs import csd
from bench.methods.treegs.config import PRESETS, DenoiseConfig
from bench.methods.treegs.csd import Mode
from bench.methods.treegs.denoising import denoise
from bench.methods.treegs.strengths import connection_strengths

seeds = st.integers(0, 10_000)


def test_csd_picks_each_of_its_three_modes():
    splits = np.array([[3, 3, 3, 5, 3, 3, 1, 3, 3, 3]]).T
    modes = csd.modes(splits, csd.reference_splits(splits, 9))[:, 0]
    assert modes.tolist() == [Mode.OPTIMAL] * 3 + [Mode.OVER] + [Mode.OPTIMAL] * 2 + [Mode.UNDER] + [Mode.OPTIMAL] * 3


@given(st.lists(st.integers(0, 6), min_size=1, max_size=25), st.sampled_from([1, 3, 9]))
def test_the_reference_is_the_rounded_mean_of_nearby_views_that_see_the_node(splits, window):
    seen = [split for split in splits if split]
    expected = [int(np.mean(seen[max(0, i - window // 2) : i + window // 2 + 1]) + 0.5) for i in range(len(seen))]
    reference = csd.reference_splits(np.array([splits]).T, window)[:, 0]
    assert reference[np.flatnonzero(splits)].tolist() == expected
    assert reference.sum() == sum(expected)


def test_a_node_is_matched_with_its_own_masks_but_not_with_a_neighbour_that_it_grazes():
    table, spoon, grazed = 5000, 90, 40
    matched = csd.matched_masks(np.array([[table, spoon, grazed]]), np.array([100_000, 100, 3000]))
    assert matched.tolist() == [[True, True, False]]


@given(seeds, st.integers(2, 200))
def test_connection_strengths_equal_the_dense_matrix(seed, count):
    rng = np.random.default_rng(seed)
    positions, features = rng.normal(size=(count, 3)), rng.normal(size=(count, 6))
    apart, unlike = cdist(positions, positions), cdist(features, features)
    matrix = (np.exp(-(apart**2) / (2 * 0.7**2)) + np.exp(-(unlike**2) / (2 * 1.1**2))) * (apart < 1.5) * (unlike < 3)
    np.testing.assert_allclose(
        connection_strengths(positions, features, (1.5, 3.0), (0.7, 1.1)), matrix.sum(axis=1), 2e-5
    )


def rod_with_strays():
    """A slanted rod, and three strays that lie inside its axis-aligned box."""
    rng = np.random.default_rng(0)
    points = np.vstack([rng.uniform(-1, 1, (3000, 3)) * (1, 0.03, 0.03), [(0, 0.6, 0), (0, -0.6, 0), (0, 0.7, 0)]])
    return Rotation.from_euler("z", 45, degrees=True).apply(points), rng.normal(0, 0.01, (3003, 6))


@pytest.mark.parametrize("preset", PRESETS)
def test_denoising_drops_strays_and_keeps_the_object(preset):
    kept = denoise(*rod_with_strays(), PRESETS[preset].denoise)
    assert not kept[3000:].any()
    assert kept[:3000].mean() > 0.99


def test_the_box_restores_what_the_mean_threshold_drops():
    without_box = denoise(*rod_with_strays(), PRESETS["paper"].denoise.changed({"box_scale": 0}))
    assert 0.2 < without_box.mean() < 0.8


def test_a_near_duplicate_pair_collapses_the_papers_thresholds_but_not_the_default_ones():
    positions, features = rod_with_strays()
    positions[1], features[1] = positions[0] + 1e-7, features[0] + 1e-7
    assert denoise(positions, features, PRESETS["paper"].denoise).sum() == 2
    assert denoise(positions, features, DenoiseConfig())[:3000].all()


def test_identical_gaussians_are_all_kept():
    assert denoise(np.ones((20, 3)), np.ones((20, 6)), DenoiseConfig()).all()


def test_position_parts_twins_that_features_cannot():
    rng = np.random.default_rng(0)
    side = np.arange(400) % 2
    positions, features = rng.normal(0, 0.05, (400, 3)) + side[:, None], rng.normal(size=(400, 6))

    def agreement(position_weight):
        return abs(np.corrcoef(cluster(features, positions, np.ones(400), 2, position_weight, rng), side)[0, 1])

    assert agreement(1) > 0.99
    assert agreement(0) < 0.3


def test_weightless_gaussians_claim_no_cluster():
    features = np.repeat([0.0, 1.0, 50.0], 10)[:, None]
    found = cluster(features, np.zeros((30, 3)), np.repeat([1.0, 1.0, 0.0], 10), 3, 0.5, np.random.default_rng(0))
    assert found[0] != found[10] == found[20]


def test_donors_stay_in_their_node():
    positions, is_donor = np.array([[0.0], [1], [1.5], [9]]), np.array([True, False, True, False])
    assert nearest_donors(positions, is_donor, np.array([0, 0, 1, 2])).tolist() == [0, 0, 2, 3]
