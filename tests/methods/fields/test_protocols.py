"""The protocols that only fields answer."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from bench.datasets.dataset import LabelledFrame
from bench.methods.method import Click
from bench.oracles.priors import OraclePriors
from bench.oracles.sweep import SWEEPS
from bench.protocols.pixel_cosines import Blended, Decoded
from bench.protocols.relevancy import LERF_2D
from bench.protocols.selection import drawn_alone
from bench.protocols.subject import Subject
from bench.vectors import unit


@dataclass
class Table:
    rows: np.ndarray
    table: np.ndarray

    def language(self, scale):
        return self.rows, self.table


@dataclass
class Codes:
    """Its decoder is linear, so it must answer as a table of the decoded codes does."""

    values: np.ndarray
    decoder: np.ndarray

    def codes(self, scale):
        return self.values

    def cosines(self, codes, texts):
        return unit(codes @ self.decoder) @ texts.T


@dataclass
class Graded:
    """Only a threshold from 0.3 to 0.35 selects the whole of thing 0 and nothing else."""

    parts: np.ndarray

    def affinities(self, click, scale):
        return np.array([0.9, 0.35, 0.3, 0.3, 0, 0, 0, 0])[self.parts] * (self.parts[click.gaussians] < 2).any()

    def click_for(self, query, scale):
        return Click(np.array([0]), np.ones(1))


@pytest.fixture(scope="module")
def subject(wall):
    views = {segmented.view.name: segmented.view for segmented in wall.scene.views}
    return Subject(None, "whole", wall.gaussians, views, OraclePriors.embed_text)


@pytest.fixture(scope="module")
def truth(wall, subject):
    masks = {name: drawn_alone(subject, wall.wholes == 0, view) for name, view in subject.views.items()}
    boxes = {"thing 0": np.array([[0, 0, 24, 24]])}
    return [LabelledFrame(name, {"thing 0": mask}, {}, boxes) for name, mask in masks.items()]


@pytest.mark.parametrize("count", [0, 9, 300])
def test_blended_cosines_agree_with_a_rendered_image_of_embeddings(subject, count):
    rng, camera = np.random.default_rng(0), subject.views["1"].camera.resized(160, 120)
    rows, table, texts = rng.integers(-1, count, 256), rng.normal(size=(count, 3)), unit(rng.normal(size=(2, 3)))
    image = subject.blended(np.vstack([table, np.zeros(3)])[rows], camera).reshape(3, -1)
    (cosines,) = Blended(replace(subject, model=Table(rows, table)), ["whole"]).cosines(camera, texts)
    np.testing.assert_allclose(cosines, texts @ unit(image.T).T, atol=1e-3)


def test_pixels_are_decoded_after_blending(wall, subject, truth):
    decoder = np.array([OraclePriors.embed_text(f"thing {i}") for i in range(3)])
    codes = np.eye(4, 3, dtype=np.float32)[wall.wholes]
    decoded, blended = (
        replace(subject, model=m) for m in (Codes(codes, decoder), Table(np.arange(256), codes @ decoder))
    )
    camera = subject.views["1"].camera
    np.testing.assert_allclose(
        Decoded(decoded, ["whole"]).cosines(camera, decoder),
        Blended(blended, ["whole"]).cosines(camera, decoder),
        atol=1e-4,
    )
    assert issubclass(Codes, LERF_2D.needs)
    assert not issubclass(Graded, LERF_2D.needs)
    first, second = (LERF_2D.score(truth, LERF_2D.predict(one, truth)) for one in (decoded, blended))
    assert first == second
    assert first.metrics["miou"] > 0.5


@pytest.mark.parametrize(("protocol", "frames"), [(SWEEPS[0], 3), (SWEEPS[1], 2)])
def test_a_sweep_finds_the_best_threshold_in_its_scales_range_and_is_an_oracle(wall, subject, truth, protocol, frames):
    whole, part = (
        protocol.score(truth, protocol.predict(replace(subject, model=Graded(wall.parts), scale=scale), truth))
        for scale in ("whole", "part")
    )
    assert protocol.is_oracle
    assert [(row["iou"], row["threshold"]) for row in whole.rows] == [(1, pytest.approx(0.75 * 8 / 19))] * frames
    assert part.rows[0]["threshold"] == 0.75
    assert 0.3 < part.metrics["miou"] < 0.6
