from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.oracles.priors import OraclePriors
from bench.protocols.registry import PROTOCOLS
from bench.protocols.selection import deepest_pixel
from bench.protocols.subject import Subject
from bench.scene.gaussians import Gaussians

TOYS = Synthetic(SyntheticConfig(size="tiny"))
TRUTH = TOYS.point_truth("scene0")


class Knower:
    """It knows each Gaussian's class, and at the part scale it has only noise."""

    def select_by_text(self, query, scale):
        return np.array(TRUTH.class_names)[TRUTH.classes] == query.text

    def select_by_click(self, click, scale):
        return TRUTH.classes == np.bincount(TRUTH.classes[click.gaussians], click.weights, 1).argmax()

    def language(self, scale):
        names = TRUTH.class_names if scale == "whole" else map(str.upper, TRUTH.class_names)
        return TRUTH.classes, np.array([OraclePriors.embed_text(name) for name in names])


@pytest.fixture(scope="module")
def subject():
    from scipy.spatial import KDTree

    capture = TOYS.capture("scene0").normalised()
    means, count = capture.points.positions, len(capture.points)
    spacing = torch.tensor(KDTree(means).query(means, 4)[0][:, 3:]).float().log().repeat(1, 3)
    parts = torch.tensor(means).float(), spacing - 0.5, torch.ones(count, 4), torch.full((count,), 3.0)
    views = {view.name: view for view in capture.views}
    return Subject(Knower(), "whole", Gaussians(*parts, torch.zeros(count, 1, 3)), views, OraclePriors.embed_text)


def scored(name, subject):
    protocol = PROTOCOLS[name]
    truth = protocol.truth(TOYS, "scene0")
    prediction = protocol.predict(subject, truth)
    return truth, prediction, protocol.score(truth, prediction)


@pytest.mark.parametrize("name", ["lerf-3d", "lerf-3d-visible", "lerf-2d", "click"])
def test_a_runs_masks_give_its_own_score(tmp_path, subject, name):
    truth, prediction, own = scored(name, subject)
    PROTOCOLS[name].write(tmp_path, "scene0", truth, prediction)
    PROTOCOLS[name].draw(tmp_path, subject, truth, prediction)
    record = bench.score("synthetic", predictions=tmp_path, protocol=name, settings={"data.size": "tiny"}, out=tmp_path)
    assert (record.metrics, record.details["scene0"].rows) == (own.metrics, own.rows)
    assert ("localisation" in own.metrics) == (name == "lerf-2d")
    assert own.groups["whole"]["miou"] > 0.4


def test_the_clicked_frame_is_not_scored(subject):
    (first, second), _, score = scored("click", subject)
    assert {(row["frame"], row["query"]) for row in score.rows} == {
        (second.view, q) for q in first.masks if q in second.masks
    }


def test_the_best_level_is_chosen_whatever_the_runs_scale(subject):
    whole, part = (scored("lerf-2d", replace(subject, scale=scale))[2].groups["whole"] for scale in ("whole", "part"))
    assert (
        scored("lerf-2d", replace(subject, scale="part", scales=("whole", "part")))[2].groups["whole"] == whole != part
    )


@given(st.integers(0, 999))
def test_the_deepest_pixel_agrees_with_a_search(seed):
    mask = np.random.default_rng(seed).random((9, 13)) < 0.9
    outside, inside = np.argwhere(~np.pad(mask, 1)) - 1, np.argwhere(mask)
    depths = ((inside[:, None] - outside) ** 2).sum(axis=2).min(axis=1)
    assert deepest_pixel(mask) == tuple(inside[depths.argmax()])
