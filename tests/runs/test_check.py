import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from bench.cli.main import app
from bench.datasets.synthetic.dataset import Synthetic
from bench.errors import InputError
from bench.methods.treegs.method import TreeGaussian
from bench.priors.source import SegmentedView
from bench.runs import check


def invoke(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)])


def test_the_committed_values_hold():
    result = invoke()
    assert result.exit_code == 0, result.output
    assert result.output.count("ok ") == len(json.loads(check.OURS.read_text())["cases"])


def no_push(monkeypatch):
    fit, off = TreeGaussian.fit, {"global_stage.push": False, "local_stage.push": False}
    monkeypatch.setattr(TreeGaussian, "fit", lambda self, *given: fit(TreeGaussian(self.config.changed(off)), *given))


def flipped_axis(monkeypatch):
    capture = Synthetic.capture

    def flipped(view):
        pose = np.diag([1, -1, 1, 1]) @ view.camera.world_to_camera
        return replace(view, camera=replace(view.camera, world_to_camera=pose))

    def with_y_up(self, name):
        found = capture(self, name)
        return replace(found, views=tuple(map(flipped, found.views)))

    monkeypatch.setattr(Synthetic, "capture", with_y_up)


def shuffled_embeddings(monkeypatch):
    embeddings, rng = SegmentedView.embeddings, np.random.default_rng(0)
    monkeypatch.setattr(SegmentedView, "embeddings", lambda v: v.embedding_entry and rng.permutation(embeddings(v)))


@pytest.mark.parametrize("plant", [no_push, flipped_axis, shuffled_embeddings])
def test_a_planted_fault_lowers_the_score_out_of_tolerance(plant, monkeypatch):
    plant(monkeypatch)
    (verdict,) = check.check(cases=["treegs-whole"])
    assert not verdict.errors
    assert verdict.found < verdict.expected - verdict.tolerance
    assert not verdict.passed


def test_users_calibrate_and_check_their_own_cases(tmp_path):
    file = tmp_path / "mine.json"
    settings = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 10}
    file.write_text(json.dumps({"cases": {"mine": {"method": "lift", "settings": settings}}}), encoding="utf-8-sig")
    with pytest.raises(InputError, match="--calibrate"):
        next(check.check(file))
    assert invoke("--expected", file, "--calibrate", 3).exit_code == 0
    written = json.loads(file.read_text())
    assert len(written["cases"]["mine"]["measured"]) == 3
    assert invoke("--expected", file).exit_code == 0

    written["cases"]["mine"]["measured"] = [0.99, 0.99, 0.99]
    file.write_text(json.dumps(written))
    result = invoke("--expected", file)
    assert (result.exit_code, result.output.split()[:2]) == (1, ["FAILED", "mine"])


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_an_expected_value_that_is_not_finite_is_refused(tmp_path, value):
    file = tmp_path / "expected.json"
    file.write_text(json.dumps({"cases": {"mine": {"method": "lift", "measured": [0.5, value, 0.5]}}}))
    with pytest.raises(InputError, match="finite"):
        next(check.check(file))
