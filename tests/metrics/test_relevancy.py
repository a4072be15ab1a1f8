import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.metrics.relevancy import is_localised, majority, peaks, relevancy, smoothed
from bench.protocols.relevancy import mask_and_peaks


def literal_smoothing(values):
    padded = np.pad(values, (15, 14), "reflect")
    return np.array([[padded[y : y + 30, x : x + 30].mean() for x in range(len(row))] for y, row in enumerate(values)])


def literal_vote(mask):
    (height, width), result = mask.shape, np.zeros_like(mask)
    for y, x in np.ndindex(mask.shape):
        window = mask[max(0, y - 3) : min(y + 4, height - 1), max(0, x - 3) : min(x + 4, width - 1)]
        result[y, x] = np.bincount(window.ravel(), minlength=2).argmax()
    return result


@given(st.integers(0, 999), st.integers(2, 20), st.integers(2, 20))
def test_the_vote_agrees_with_a_loop(seed, height, width):
    mask = np.random.default_rng(seed).random((height, width)) < 0.5
    np.testing.assert_array_equal(majority(mask), literal_vote(mask))


@pytest.mark.parametrize("seed", range(4))
def test_masks_and_peaks_agree_with_the_literal_steps(seed):
    rng = np.random.default_rng(seed)
    levels = np.kron(rng.random((3, 5, 6)) ** 2, np.ones((8, 8))) + 0.1 * rng.random((3, 40, 48))
    blurred = np.array([literal_smoothing(level) for level in levels])
    np.testing.assert_allclose(smoothed(levels[0]), blurred[0], atol=1e-6)
    activations = (levels + blurred) / 2
    best = activations[activations.max(axis=(1, 2)).argmax()]
    scaled = (best - best.min()) / (best.max() - best.min() + 1e-9)
    mask, found = mask_and_peaks(list(levels))
    assert mask.any()
    np.testing.assert_array_equal(mask, literal_vote(np.clip(2 * scaled - 1, 0, 1) > 0.4))
    np.testing.assert_array_equal(found, (blurred > blurred.max() - 1e-9).any(axis=0))


def test_relevancy_is_the_least_softmax_against_a_negative():
    query, negatives = 0.3, np.array([0.1, 0.25, -0.2])
    softmaxes = np.exp(10 * query) / (np.exp(10 * query) + np.exp(10 * negatives))
    assert relevancy(np.array(query), negatives.max()) == pytest.approx(softmaxes.min())


def test_any_pixel_of_a_plateau_localises_and_a_flat_map_does_not():
    values = np.full((80, 90), 0.1)
    assert not peaks(smoothed(values)).any()
    values[20:60, 30:70] = 0.7
    found = peaks(smoothed(values))
    assert found.sum() == found[35:46, 45:56].sum() == 11 * 11
    assert is_localised(found, np.array([[0, 0, 5, 5], [55, 45, 60, 50]]))
    assert not is_localised(found, np.array([[56, 35, 60, 50]]))
