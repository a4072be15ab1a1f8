from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bench.datasets.dataset import LabelledFrame, PointTruth
from bench.datasets.scannet.classes import NYU40_CLASSES
from bench.oracles.ceilings import find_ceilings
from bench.oracles.diagnosis import diagnose, split
from bench.protocols.registry import PROTOCOLS
from bench.protocols.subject import Subject
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.scene.photos import PhotoFile
from bench.scene.view import View
from bench.store.cache import Cache

THINGS = ["a", "b", "c", "d"]
ALONE, IN_PAIRS = np.eye(4, dtype=bool), np.repeat(np.eye(2, dtype=bool), 2, axis=1)


@dataclass
class Unlisted:
    """Four equal blobs in a row. Each name leads to a group."""

    members: np.ndarray
    chosen: list

    def select_by_text(self, query, scale):
        return self.members[self.chosen[THINGS.index(query.text)]]

    def label_points(self, classes, scale):
        return np.array(self.chosen)


class Listed(Unlisted):
    def groups(self, scale):
        return sparse.csr_array(self.members)


def subject_of(model, points=None):
    means = torch.tensor([[x, 0, 1] for x in (-0.3, -0.1, 0.1, 0.3)])
    rotations = torch.eye(4)[[0] * 4]
    gaussians = Gaussians(means, torch.full((4, 3), -4.0), rotations, torch.full((4,), 9.0), torch.zeros(4, 1, 3))
    view = View("frame", Camera(160, 40, 200, 200, 80, 20, np.eye(4)), PhotoFile(None))
    return Subject(model, "whole", gaussians, {"frame": view}, lambda text: np.zeros(1), points=points)


def diagnosis_of(protocol, subject, truth, tmp_path):
    score = protocol.score(truth, protocol.predict(subject, truth))
    ceilings = find_ceilings(protocol, subject, truth, Cache(tmp_path), "blobs")
    overall, scenes = diagnose(protocol, {"scene": score}, {"scene": ceilings})
    assert sum(overall.lost.values()) + protocol.overall([score]).metrics["miou"] == pytest.approx(1)
    return overall, scenes


@pytest.mark.parametrize("name", ["lerf-3d", "lerf-3d-visible"])
@pytest.mark.parametrize(
    ("model", "lost", "successes"),
    [
        (Listed(ALONE, [0, 1, 2, 3]), {"geometry": 0, "grouping": 0, "naming": 0}, 4),
        (Listed(ALONE, [1, 0, 2, 3]), {"geometry": 0, "grouping": 0, "naming": 0.5}, 2),
        (Listed(IN_PAIRS, [0, 0, 1, 1]), {"geometry": 0, "grouping": 0.5, "naming": 0}, 4),
        (Listed(IN_PAIRS, [1, 1, 1, 1]), {"geometry": 0, "grouping": 0.5, "naming": 0.25}, 2),
        (Unlisted(IN_PAIRS, [1, 1, 1, 1]), {"geometry": 0, "rest": 0.75}, 2),
    ],
)
def test_each_fault_is_laid_to_its_own_cause(name, model, lost, successes, tmp_path):
    protocol, exact = PROTOCOLS[name], subject_of(Unlisted(ALONE, [0, 1, 2, 3]))
    drawn = protocol.predict(exact, [LabelledFrame("frame", dict.fromkeys(THINGS))]).masks
    truth = [LabelledFrame("frame", {text: drawn["frame", text] for text in THINGS})]
    overall, _ = diagnosis_of(protocol, subject_of(model), truth, tmp_path)
    assert overall.lost == pytest.approx(lost, abs=0.03)
    assert (overall.successes, overall.samples) == (successes, 4)


def test_what_no_gaussian_covers_is_lost_to_geometry(tmp_path):
    protocol, subject = PROTOCOLS["lerf-3d"], subject_of(Listed(ALONE, [0, 1, 2, 3]))
    blob = protocol.predict(subject, [LabelledFrame("frame", {"a": None})]).masks["frame", "a"]
    truth = [LabelledFrame("frame", {"a": blob | np.roll(blob, 15, axis=0)})]
    _, scenes = diagnosis_of(protocol, subject, truth, tmp_path)
    assert scenes["scene"].rows == [{"query": "a", "iou": 0.5, "geometry": 0.5, "grouping": 0, "naming": 0}]


def test_on_points_the_causes_are_found_class_by_class(tmp_path):
    # The first Gaussian answers for a point of class 0 and two of class 1. Class 4 is never true.
    owners, classes = [0, 0, 0, 1, 2, 2, 3], [0, 1, 1, 1, 2, 2, 3]
    model = Listed(IN_PAIRS, [2, 2, 2, 2])
    subject = subject_of(model, subject_of(model).gaussians.means.numpy()[owners])
    overall, _ = diagnosis_of(PROTOCOLS["pointcept"], subject, PointTruth(np.array(classes), tuple("vwxyz")), tmp_path)
    table = [[row[cause] for cause in ("absent", "geometry", "grouping", "naming")] for row in overall.rows]
    expected = [[0, 1, 0, 0], [0, 1 / 4, 0, 3 / 4], [0, 0, 1 / 3, 2 / 3 - 2 / 7], [0, 0, 1, 0], [1, 0, 0, 0]]
    np.testing.assert_allclose(table, expected, atol=1e-12)
    assert (overall.successes, overall.samples) == (1, 4)


@pytest.mark.parametrize(("name", "logit"), [("opengaussian-10", 9), ("opengaussian-10-opacity", -9)])
def test_a_mean_of_scenes_is_split_over_the_classes_that_it_scores(name, logit, tmp_path):
    subject = subject_of(Listed(IN_PAIRS, [0, 0, 0, 0]))
    subject.gaussians.opacity_logits.fill_(logit)
    wall, floor, cabinet = 0, 1, 2  # The last is not among the ten.
    truth = PointTruth(np.array([wall, wall, floor, cabinet]), tuple(NYU40_CLASSES.values()))
    overall, _ = diagnosis_of(PROTOCOLS[name], subject, truth, tmp_path)
    assert list(overall.lost.values()) == pytest.approx([0, 0, 2 / 3] if logit > 0 else [1, 0, 0])


@given(*[st.floats(0, 1)] * 3)
def test_losses_are_never_negative_and_add_up(achieved, selection, group):
    lost = split(achieved, {"geometry": selection, "grouping": group})
    assert min(lost.values()) >= 0
    assert sum(lost.values()) + achieved == pytest.approx(1)
