import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.methods.common.affinity_field import embedded_sights, find_landmarks
from bench.methods.common.patches import Patches, cast_batches, well_seen_donors
from bench.methods.omniseg3d.config import OmniSeg3DConfig
from bench.priors.masks import Masks
from bench.vectors import unit

BRIEF = {
    "langsplat": {"steps": 3, "autoencoder.epochs": 2},
    "legaussians": {"steps": 3, "codebook.steps": 2, "dino.weight": 0},
    "omniseg3d": {"steps": 3},
    "garfield": {"steps": 3},
}


@given(st.integers(0, 999), st.integers(0, 6))
def test_a_patch_is_the_pixels_with_one_set_of_masks(seed, count):
    masks = np.random.default_rng(seed).random((count, 7, 11)) < 0.4
    patches, sets = Patches.of(Masks.painted(list(masks), [0] * count, 7, 11), 0), masks.reshape(count, 77).T
    np.testing.assert_array_equal(patches.labels >= 0, sets.any(axis=1))
    np.testing.assert_array_equal(patches.masks[patches.labels[patches.labels >= 0]], sets[sets.any(axis=1)])
    assert len({*map(tuple, patches.masks)}) == len(patches.areas)
    assert patches.areas.sum() == sets.any(axis=1).sum()


def test_gaussians_that_no_ray_meets_take_from_the_nearest_that_one_does(wall):
    masks, camera = wall.scene.views[1].masks()
    left = Patches.of(masks, 0).within(np.arange(48 * 48) % 48 < 12)
    batches = cast_batches(wall.gaussians, camera, left, OmniSeg3DConfig(batch=200), np.random.default_rng(0))
    assert [len(batch.pixels) for batch in batches] == [192] * 3
    rows, columns = np.divmod(well_seen_donors(wall.gaussians, batches, 0.5).reshape(16, 16), 16)
    assert (columns[1:-1, 1:4] == [1, 2, 3]).all()
    assert np.isin(columns[:, 6:], [3, 4]).all()
    assert (rows[:, 2] == np.arange(16)).all()


def test_consensus_outvotes_one_misnamed_mask(wall):
    config, features = OmniSeg3DConfig(), np.eye(4, dtype=np.float32)[wall.wholes]
    sights, cat = embedded_sights(wall.scene, config), wall.query("cat").embedding
    sights[0].embeddings[0] = cat
    alone, agreed = (find_landmarks(sights, "whole", features, config.changed({"consensus": c})) for c in (False, True))
    assert (alone.language @ cat).max() == pytest.approx(1)
    expected = unit(cat + 2 * wall.query("thing 0").embedding)
    assert (agreed.language[wall.wholes[agreed.gaussians] == 0] @ expected > 0.99).sum() == 3
    np.testing.assert_array_equal(wall.wholes[agreed.gaussians[agreed.nearest]], wall.wholes)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("name", BRIEF)
def test_a_seed_fixes_the_fit_and_a_view_may_lack_masks(wall, fit, name, preset):
    scene = wall.seen([True, False, True])
    first, second = (fit(name, BRIEF[name], scene, preset).arrays() for _ in range(2))
    for key, array in first.items():
        assert np.isfinite(array).all()
        np.testing.assert_array_equal(array, second[key])


@pytest.mark.parametrize("name", ["omniseg3d", "garfield"])
def test_without_masks_nothing_is_selected_or_labelled(wall, fit, name):
    model = fit(name, BRIEF[name], wall.seen([False, False]))
    assert not model.select_by_text(wall.query("thing 0"), "whole").any()
    assert (model.label_points([wall.query("thing 0")], "whole") == -1).all()


@pytest.mark.parametrize("name", ["langsplat", "legaussians"])
def test_without_masks_a_language_field_fails_and_says_why(wall, fit, name):
    with pytest.raises(ValueError, match="no language to learn"):
        fit(name, BRIEF[name], wall.seen([False, False]))
