import json
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import bench
from bench.datasets.scannet.dataset import ScanNet, ScanNetConfig
from bench.datasets.scannetpp.dataset import ScanNetPP, ScanNetPPConfig
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.errors import InputError
from bench.metrics.instances import PredictedInstance
from bench.pictures.points import nearest_points
from bench.protocols.protocol import Score
from bench.protocols.registry import PROTOCOLS
from bench.protocols.subject import Subject
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.store.digest import digest
from tests.datasets.scan_files import write, write_processed
from tests.protocols.scans import SCANNET, write_golden_scannetpp, write_scannetpp

TOYS = Synthetic(SyntheticConfig(size="tiny"))


def subject_of(model, means):
    count, rng = len(means), torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(count, generator=rng)
    gaussians = Gaussians(
        torch.tensor(means), torch.zeros(count, 3), torch.ones(count, 4), logits, torch.zeros(count, 1, 3)
    )
    return Subject(model, "whole", gaussians, {view.name: view for view in TOYS.capture("scene0").views}, np.array)


class Guesser:
    """It is often right, and at times silent."""

    def __init__(self, truth):
        self.truth, self.rng = truth, np.random.default_rng(0)

    def true_choices(self, classes):
        texts = [query.text for query in classes]
        return np.array([*(texts.index(n) if n in texts else 0 for n in self.truth.class_names), 0])[self.truth.classes]

    def label_points(self, classes, scale):
        right = self.true_choices(classes)
        return np.where(self.rng.random(len(right)) < 0.7, right, self.rng.integers(-1, len(classes), len(right)))

    def propose_instances(self, classes, scale):
        right, owners = self.true_choices(classes), self.truth.instances
        members = (np.flatnonzero(owners == owner) for owner in np.unique(owners))
        return [PredictedInstance(m[len(m) // 4 :], right[m[0]], self.rng.random()) for m in members]


def run(protocol, dataset, folder):
    scores = []
    for scene in dataset.scene_names():
        truth = protocol.truth(dataset, scene)
        subject = subject_of(Guesser(truth), np.random.default_rng(0).random((len(truth.classes), 3)))
        prediction = protocol.predict(subject, truth)
        protocol.write(folder / "submission", scene, truth, prediction)
        # The stage cache hashes the truth, and keeps the score as JSON.
        assert digest(truth)
        scores.append(Score(**json.loads(json.dumps(asdict(protocol.score(truth, prediction)), allow_nan=False))))
    protocol.draw(folder / "pictures", subject, truth, prediction)
    assert len(list((folder / "pictures").glob("*.jpg"))) == 1
    return protocol.overall(scores)


def assert_round_trip(name, dataset_name, dataset, folder):
    own = run(PROTOCOLS[name], dataset, folder)
    record = bench.score(dataset_name, data=dataset.root, predictions=folder / "submission", protocol=name, out=folder)
    assert (record.metrics, record.rows) == (own.metrics, own.rows)
    assert 0.1 < record.metrics.get("miou", record.metrics.get("map")) < 0.9
    return record


@pytest.mark.parametrize(
    "name", ["pointcept", "scannet-official", "opengaussian-10", "opengaussian-15-treegs-opacity", "scannet-instance"]
)
def test_a_scannet_run_is_a_submission_with_the_same_score(tmp_path, name):
    assert_round_trip(name, "scannet", ScanNet(SCANNET, ScanNetConfig()), tmp_path)


def test_a_scannetpp_run_is_a_submission_with_the_same_score(tmp_path):
    write_golden_scannetpp(tmp_path)
    assert_round_trip("scannetpp-official", "scannetpp", ScanNetPP(tmp_path / "data", ScanNetPPConfig()), tmp_path)


def test_scannetpp_instances_lose_masked_vertices_and_the_first_object(tmp_path):
    objects = [(3, range(400)), (4, range(400, 800)), (5, range(800, 1200))]
    write_scannetpp(tmp_path / "data", "a", objects, 1200, masked=range(800, 900))
    dataset = ScanNetPP(tmp_path / "data", ScanNetPPConfig())
    record = assert_round_trip("scannetpp-instance", "scannetpp", dataset, tmp_path)
    assert [row["ap"] for row in record.rows if row["ap"] is not None] == pytest.approx([5 / 9, 1])
    mask = tmp_path / "submission" / "predicted_masks" / "a_002.json"
    assert json.loads(mask.read_bytes()) == {"length": 1200, "counts": "901 300"}
    for length, counts in ((1199, "1 1"), (1200, "0 5"), (1200, "902 300"), (1200, "5"), (1200, "1 x")):
        write(mask, json.dumps({"length": length, "counts": counts}))
        with pytest.raises(InputError, match=r"a_002\.json"):
            bench.score(
                "scannetpp", data=dataset.root, predictions=mask.parents[1], protocol=record.protocol, out=tmp_path
            )


@pytest.mark.parametrize(
    ("kind", "config", "name", "lines"),
    [
        (ScanNet, ScanNetConfig, "scannet-official", "0 1 2 3 4 5 6 39"),
        (ScanNetPP, ScanNetPPConfig, "scannetpp-official", "0 0 1 2 3 4 5 19"),
    ],
)
def test_a_test_scan_has_no_truth_but_gives_a_submission(tmp_path, kind, config, name, lines):
    write_processed(tmp_path / "test" / "a")
    protocol, dataset = PROTOCOLS[name], kind(tmp_path, config(split="test"))
    assert protocol.truth(dataset, "a") is None
    blank = protocol.blank(dataset, "a")
    subject = subject_of(SimpleNamespace(label_points=lambda *_: np.array([*range(-1, 6), 19])), np.eye(8, 3))
    prediction = protocol.predict(subject, blank)
    protocol.write(tmp_path, "a", blank, prediction)
    protocol.draw(tmp_path, subject, blank, prediction)
    assert (tmp_path / "a.txt").read_text().split() == lines.split()


def test_off_a_scan_each_point_takes_its_nearest_gaussians_label():
    protocol, points = PROTOCOLS["pointcept"], TOYS.capture("scene0").points.positions
    truth = protocol.truth(TOYS, "scene0")
    order = np.tile(np.random.default_rng(0).permutation(len(points)), 2)
    subject = subject_of(SimpleNamespace(label_points=lambda *_: truth.classes[order]), points[order])
    assert protocol.score(truth, protocol.predict(replace(subject, points=points), truth)).metrics["oa"] == 1
    with pytest.raises(ValueError, match="4000 Gaussians"):
        protocol.predict(subject, truth)


def test_a_method_without_instances_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot answer what 'scannet-instance' asks"):
        bench.run("treegs", "scannet", data=SCANNET, protocol="scannet-instance", out=tmp_path)


def test_near_points_hide_far_ones():
    points = np.array([[0, 0, 9], [0.1, 0, 1], [0, 0, -1], [-6, 0, 9.0]])
    shown = nearest_points(points, Camera(20, 20, 10, 10, 10, 10, np.eye(4)), spacing=0.6)
    assert np.bincount(shown[shown >= 0]).tolist() == [0, 49, 0, 9]
