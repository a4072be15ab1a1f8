import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.nets.training.sampling import Cells

TRIALS = 20_000


def frequencies(weights, first=None):
    """How often each member is chosen, over many cells with the same members."""
    members = len(weights)
    positions = np.repeat(np.arange(TRIALS), members)[:, None] * [1, 0, 0] + 0.5
    first = None if first is None else np.tile(first, TRIALS)
    tiled = None if weights[0] is None else np.tile(np.float32(weights), TRIALS)
    chosen = Cells(positions, 1).sample(np.random.default_rng(0), tiled, first)
    assert (chosen // members == np.arange(TRIALS)).all()
    return np.bincount(chosen % members, minlength=members) / TRIALS


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1, 2, 0, 7], [0.1, 0.2, 0, 0.7]),
        ([1e-40, 3e-40], [0.25, 0.75]),
        ([0, 0, 0, 0], [0.25] * 4),
        ([None] * 4, [0.25] * 4),
    ],
)
def test_frequencies_match_the_weights(weights, expected):
    found = frequencies(weights)
    assert found == pytest.approx(expected, abs=0.012)
    assert ((found == 0) == (np.array(expected) == 0)).all()


def test_marked_points_beat_any_weight():
    assert frequencies([0, 100], first=[True, False]).tolist() == [1, 0]


@given(st.integers(1, 200), st.floats(0.05, 2), st.booleans(), st.integers(0, 99))
def test_every_sample_has_one_point_of_each_cell_and_fragments_cover_all(count, side, weighted, seed):
    rng = np.random.default_rng(seed)
    positions, weights = rng.uniform(-1, 1, (count, 3)), rng.random(count) if weighted else None
    members = {}
    for index, position in enumerate(positions):
        members.setdefault(tuple(np.floor(position / side)), []).append(index)
    groups = [members[cell] for cell in sorted(members)]
    cells = Cells(positions, side)
    fragments = cells.fragments(weights)

    for chosen in (cells.sample(rng, weights), *fragments):
        assert all(index in group for index, group in zip(chosen, groups, strict=True))
    assert set(fragments.ravel()) == set(range(count))
    assert (cells.representatives(weights) == fragments[0]).all()
    assert cells.share_with_a_choice == np.mean([len(group) > 1 for group in groups])
    if weighted:
        assert fragments[0].tolist() == [max(group, key=weights.__getitem__) for group in groups]
