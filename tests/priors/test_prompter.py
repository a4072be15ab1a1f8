import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.priors.prompter import Prompter

SIDE = 8  # in cells, of one pixel each


def cells_of(points):
    return [int(y * SIDE) * SIDE + int(x * SIDE) for x, y in points]


def worth_explained(likeness, regions, cells):
    """The objective, from its definition."""
    likeness = likeness * (regions[:, None] == regions)
    worth = np.where(regions == 0, 1.5, 1) / (1 + likeness.sum(1)) ** 0.8
    return worth @ likeness[cells].max(0)


@given(st.integers(0, 10_000))
def test_each_prompt_adds_as_much_as_any_could(seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (SIDE, SIDE, 3), np.uint8)
    prompter, tried = Prompter(image, torch.from_numpy(rng.normal(size=(SIDE, SIDE, 4)))), []
    likeness = prompter._likeness.numpy()
    for smallest in rng.integers(0, 3, (2, SIDE, SIDE)):
        for cell in cells_of(prompter.next_points(smallest, 3)):
            totals = [worth_explained(likeness, smallest.ravel(), [*tried, other]) for other in range(SIDE**2)]
            assert totals[cell] > max(totals) - 1e-6
            tried.append(cell)
    assert len(set(tried)) == 6


def test_a_small_thing_that_only_the_features_show_is_prompted_before_the_background_is_again():
    features = torch.zeros(SIDE, SIDE, 2)
    features[1, 6] = 1
    prompter = Prompter(np.zeros((SIDE, SIDE, 3), np.uint8), features)
    assert cells_of(prompter.next_points(np.ones((SIDE, SIDE), int), 2))[1] == 1 * SIDE + 6


def test_prompting_stops_when_every_cell_is_stood_for():
    prompter = Prompter(np.zeros((SIDE, SIDE, 3), np.uint8), torch.zeros(SIDE, SIDE, 2))
    whole = np.ones((SIDE, SIDE), int)
    assert 0 < len(prompter.next_points(whole, 100)) < 10
    assert prompter.next_points(whole, 100).shape == (0, 2)
