import numpy as np
import pytest
from scipy import stats

from bench.studies.statistics import contrast
from tests.studies.fabricated import arm_of, record_of

ARM = arm_of("csd", "full")


def difference(after, before, **options):
    """Each has, for each seed, each scene's objects."""
    terms = [
        (
            sign,
            {
                seed: record_of(ARM, dict(zip("abcdefgh", scenes, strict=False)), seed, **options)
                for seed, scenes in enumerate(side)
            },
        )
        for sign, side in ((1, after), (-1, before))
    ]
    return contrast(terms, "miou")


def test_one_scene_and_one_seed_give_the_paired_t_interval_over_objects():
    after, before = np.random.default_rng(0).random((2, 12))
    found = difference([[after]], [[before]])
    assert (found.mean - found.here, found.mean + found.here) == pytest.approx(
        tuple(stats.ttest_rel(after, before).confidence_interval())
    )
    assert found.beyond is None


def test_more_frames_of_the_same_objects_do_not_narrow_the_interval():
    after, before = np.random.default_rng(0).random((2, 1, 2, 8))
    assert difference(after, before, frames=40).here == pytest.approx(difference(after, before, frames=1).here)


def test_scenes_weigh_equally_and_objects_by_their_frames():
    found = difference([[[[0.9] * 3, [0.1]], [[0.5], [0.5]]]], [[[[0.1] * 3, [0.1]], [[0.5], [0.5]]]])
    assert found.mean == pytest.approx(0.8 * 3 / 4 / 2)
    # Scene a: 2/1 x ((3/4 x 0.2)^2 + (1/4 x 0.6)^2); then over two scenes squared.
    assert found.here == pytest.approx(stats.t.ppf(0.975, 2) * np.sqrt(2 * 2 * 0.15**2 / 4))


def test_other_scenes_get_the_t_interval_over_scenes():
    gains = np.array([0.3, -0.1, 0.2, 0.05])
    found = difference([[[0.4 + gain] * 5 for gain in gains]], [[[0.4] * 5] * 4])
    assert found.mean + found.beyond == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval().high)
    assert found.verdict() == "higher on these scenes, with one seed"


def test_a_gain_that_only_one_seed_has_is_not_trusted():
    before = np.full((3, 2, 20), 0.5)
    assert difference(before + np.array([0.3, 0, 0])[:, None, None], before).sign == 0


@pytest.mark.parametrize(
    ("gain", "words"), [(0.2, "higher"), (-0.2, "lower"), (0.001, "the data cannot tell them apart")]
)
def test_the_verdict_is_in_plain_words(gain, words):
    rng = np.random.default_rng(1)
    before = rng.uniform(0.3, 0.7, (3, 4, 10))
    assert difference(before + gain + rng.normal(0, 0.03, before.shape), before).verdict() == words


def test_equal_runs_are_called_identical_but_cancelling_changes_are_not():
    assert difference([[[0.2, 0.6]]], [[[0.2, 0.6]]]).verdict() == "identical scores"
    assert difference([[[0.2, 0.6]]], [[[0.6, 0.2]]]).verdict() == "the data cannot tell them apart"


def test_one_object_and_one_seed_prove_nothing():
    found = difference([[[0.9]]], [[[0.1]]])
    assert (found.here, found.sign) == (None, 0)


def test_only_seeds_that_both_have_are_paired_and_other_labels_never_are():
    one, other = (
        {seed: record_of(ARM, {"a": [0.1 * seed, 0.5]}, seed) for seed in seeds} for seeds in ((0, 1), (1, 2))
    )
    assert (contrast([(1, one), (-1, other)], "miou").seeds, contrast([(1, one), (-1, other)], "miou").mean) == (1, 0)
    assert contrast([(1, one), (-1, {0: record_of(ARM, {"a": [0.1, 0.5]}, data="relabelled")})], "miou") is None


@pytest.mark.parametrize("noisy", ["seeds", "objects", "scenes", "all"])
def test_without_a_true_difference_a_general_one_is_seldom_declared(noisy):
    rng, shapes = np.random.default_rng(2), {"seeds": (3, 1, 1), "objects": (1, 3, 6), "scenes": (1, 3, 1)}
    before, trials, alarms = np.full((3, 3, 6), 0.5), 100, 0
    for _ in range(trials):
        noise = sum(rng.normal(0, 0.05, shape) for name, shape in shapes.items() if noisy in (name, "all"))
        found = difference(before + noise + rng.normal(0, 0.01, before.shape), before, frames=1)
        alarms += found.is_general if noisy in ("scenes", "all") else found.sign != 0
    assert alarms <= stats.binom.ppf(0.99, trials, 0.05)
