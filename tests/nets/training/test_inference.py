import numpy as np
import pytest
import torch

from bench.nets.training.cloud import Cloud
from bench.nets.training.config import EvaluationConfig
from bench.nets.training.features import Features
from bench.nets.training.inference import VIEWS, Inference

INFERENCE = Inference(Features(colour=True), 0.25, torch.device("cpu"))


class Echo(torch.nn.Module):
    """Its probabilities are the colours that it is shown."""

    def forward(self, voxels):
        assert not self.training
        assert len(voxels.grid.unique(dim=0)) == len(voxels)
        return voxels.features.log()


@pytest.fixture
def cloud():
    rng = np.random.default_rng(0)
    positions, colours = rng.random((200, 3), np.float32), rng.dirichlet(np.ones(3), 200).astype(np.float32)
    return Cloud(positions, colours, positions, weights=rng.random(200))


def test_in_one_pass_the_heaviest_answers_for_its_cell(cloud):
    scores, rows = INFERENCE.class_scores(Echo(), cloud, EvaluationConfig())
    heaviest = [np.where(rows == row, cloud.weights, -1).argmax() for row in rows]
    assert len(scores) < 130
    np.testing.assert_allclose(scores[rows], cloud.colours[heaviest], atol=1e-6)


@pytest.mark.parametrize(("views", "copies"), [("turns", 13), ("scales", 10), ("plain", 1)])
def test_in_the_precise_test_each_point_answers_for_itself_in_every_copy(cloud, views, copies):
    scores, rows = INFERENCE.class_scores(Echo(), cloud, EvaluationConfig(mode="precise", views=views))
    passes = scores[rows].sum(axis=1, keepdims=True)
    assert len(VIEWS[views]) == copies <= round(passes.min().item())
    np.testing.assert_allclose(scores[rows] / passes, cloud.colours, atol=1e-5)


def test_thinned_points_take_the_answer_of_their_cell(cloud):
    precise, rows = INFERENCE.class_scores(
        Echo(), cloud, EvaluationConfig(mode="precise", views="plain", thinning=0.25)
    )
    quick, same_rows = INFERENCE.class_scores(Echo(), cloud, EvaluationConfig())
    np.testing.assert_allclose(precise[rows], quick[same_rows], atol=1e-6)
