from dataclasses import replace

import numpy as np
import pytest

from bench.metrics.masks import iou
from bench.vectors import unit


@pytest.fixture(scope="module")
def model(fit):
    return fit("langsplat", {"steps": 100, "autoencoder.epochs": 200})


def test_three_numbers_decode_to_each_levels_own_embedding(wall, model):
    assert model.levels.shape == (3, 256, 3)
    for scale, name, owners in (("whole", "thing", wall.wholes), ("part", "part", wall.parts)):
        true = np.array([wall.query(f"{name} {owner}").embedding for owner in owners])
        assert np.median((unit(model.decoder(model.codes(scale))) * true).sum(axis=1)) > 0.9


def test_a_text_selects_and_labels_at_its_own_level(wall, model):
    assert iou(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2) > 0.8
    assert iou(model.select_by_text(wall.query("part 5"), "part"), wall.parts == 5) > 0.8
    assert (model.label_points([wall.query(f"part {i}") for i in range(8)], "part") == wall.parts).mean() > 0.9


def test_nothing_is_selected_if_a_negative_fits_better_everywhere(wall, model):
    rivals = np.array([wall.query(f"thing {i}").embedding for i in range(4)])
    assert not replace(model, negatives=rivals).select_by_text(wall.query("violin"), "whole").any()


def test_cosines_agree_with_decoding_in_full(model):
    rng = np.random.default_rng(0)
    codes, texts = rng.normal(size=(5000, 3)).astype(np.float32), unit(rng.normal(size=(4, 256)))
    expected = unit(model.decoder(unit(codes))) @ texts.T
    codes[7], expected[7] = 0, 0
    np.testing.assert_allclose(model.cosines(codes, texts), expected, atol=1e-5)
