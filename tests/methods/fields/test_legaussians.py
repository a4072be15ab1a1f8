from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from bench.errors import InputError
from bench.methods.common.patches import Patches, cast_batches
from bench.methods.legaussians.codebook import Codebook, Dense, learn_codebook, mean_language
from bench.methods.legaussians.config import CodebookConfig, LEGaussiansConfig
from bench.methods.legaussians.learning import Learner, Lesson
from bench.metrics.masks import iou
from bench.priors.dino import Dino
from bench.store.cache import Cache

CPU = torch.device("cpu")


@pytest.fixture
def dense():
    """Language differs between top and bottom, and DINO between left and right."""
    places = torch.rand(400, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1
    places += places.sign() / 2
    return Dense(torch.eye(2), torch.eye(2)[None], (places[:, 1] > 0).long(), places)


def test_dino_parts_what_language_does_not(dense):
    def groupings(weight):
        book = learn_codebook([dense], weight, CodebookConfig(size=16, steps=5), torch.Generator().manual_seed(0))
        entries = book.similarities(dense).argmax(dim=1)
        return [(dense.places[entries == entry] > 0).unique(dim=0) for entry in entries.unique()]

    assert sorted(map(len, groupings(0.5))) == [1] * 4
    assert sorted(map(len, groupings(0))) == [2] * 2


def test_the_codebooks_loss_is_the_papers(dense):
    language, dino = torch.randn(2, 5, 2, generator=torch.Generator().manual_seed(0))
    of_language = dense.language[dense.regions] @ normalize(language).T
    of_dino = torch.eye(2)[(dense.places[:, 0] > 0).long()] @ normalize(dino).T
    scores = of_language + 0.5 * of_dino
    chosen = scores.argmax(dim=1, keepdim=True)
    errors = (1 - of_language.gather(1, chosen)) + 0.5 * (1 - of_dino.gather(1, chosen))
    balance = sum((chosen == k).float().mean() * scores.softmax(dim=1)[:, k].mean() for k in range(5))
    torch.testing.assert_close(
        Codebook(language, dino, 0.5).loss([dense[:150], dense[150:]], 1), errors.mean() + balance
    )


def test_a_pixels_language_is_the_mean_over_its_levels():
    language, regions = mean_language(np.array([[0, 1, -1], [0, -1, -1], [0, 1, -1]]), np.eye(2, dtype=np.float32))
    np.testing.assert_allclose(language[regions], [[0.5**0.5] * 2, [1, 0], [0.5**0.5] * 2], atol=1e-6)


def test_gaussians_grow_uncertain_where_views_disagree(wall):
    config, rng, generator = LEGaussiansConfig(steps=150), np.random.default_rng(0), torch.Generator().manual_seed(0)
    masks, camera = wall.scene.views[1].masks()
    (batch,) = cast_batches(wall.gaussians, camera, Patches.of(masks, 0), config, rng)
    lessons = [Lesson(batch, torch.from_numpy(np.where(batch.pixels % 48 < 24, 0, view))) for view in range(1, 16)]
    learner = Learner(wall.gaussians.means, 16, config, generator)
    learner.learn(lessons)
    uncertainty = learner.split(learner.table.values)[1].view(16, 16)
    assert uncertainty[:, :6].median() < 0.02
    assert uncertainty[:, 10:].median() > 0.4


def test_one_field_answers_for_wholes_and_parts(wall, fit):
    model = fit("legaussians", {"steps": 100, "dino.weight": 0, "codebook.steps": 10, "codebook.size": 64, "cut": 0.7})
    assert iou(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2) > 0.8
    assert iou(model.select_by_text(wall.query("part 5"), "whole"), wall.parts == 5) > 0.8


def test_a_missing_model_is_bad_input(wall, fit, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        fit("legaussians", {"dino.model": str(tmp_path / "absent")})


@pytest.mark.models
def test_dino_tells_colours_apart_and_is_cached(wall, fit):
    view = wall.scene.views[0].view
    view = replace(view, camera=view.camera.resized(48, 32))
    features = Dino("facebook/dinov2-small", 84, Cache(), CPU).features(view).astype(float)
    assert features.shape == (4, 6, 384)
    assert features[1, 1] @ features[2, 1] > features[1, 1] @ features[1, 4]
    again = Dino("facebook/dinov2-small", 84, Cache(), CPU)
    np.testing.assert_array_equal(again.features(view), features)
    assert "_model" not in vars(again)
    model = fit("legaussians", {"steps": 60, "codebook.steps": 5, "dino.side": 84})
    assert iou(model.select_by_text(wall.query("thing 2"), "whole"), wall.wholes == 2) > 0.6
