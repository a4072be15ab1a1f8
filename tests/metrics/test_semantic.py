import json
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets.scannet.dataset import ScanNet, ScanNetConfig
from bench.metrics.semantic import ClassCounts, count_classes, count_top_k, restricted, semantic_scores

GOLDEN = Path(__file__).parents[1] / "golden"
SCANNET = json.loads((GOLDEN / "scannet" / "expected.json").read_text())
SCANNETPP = json.loads((GOLDEN / "scannetpp" / "expected.json").read_text())


def assert_close(ours, theirs, tolerance=1e-9):
    np.testing.assert_allclose(ours, np.array(theirs, float), rtol=0, atol=tolerance)


def golden_counts(ids=None):
    """Each scene's counts over the classes with these NYU40 ids, after a trip through JSON."""
    dataset = ScanNet(GOLDEN / "scannet" / "data", ScanNetConfig())
    for scene in dataset.scene_names():
        truth = dataset.point_truth(scene)
        ids = ids or truth.class_ids
        predicted = restricted(np.loadtxt(GOLDEN / "scannet" / "semantic" / f"{scene}.txt", int), ids)
        true = restricted(truth.classes, [truth.class_ids.index(id_) for id_ in ids])
        yield ClassCounts.from_json(json.loads(json.dumps(count_classes(true, predicted, len(ids)).to_json())))


def test_pointcept_values():
    expected, scores = SCANNET["pointcept"], semantic_scores(reduce(add, golden_counts()), "zero")
    assert_close([scores.miou, scores.macc, scores.overall_accuracy], [expected[k] for k in ("miou", "macc", "oa")])
    assert_close(scores.iou, [values["iou"] for values in expected["per_class"].values()])
    assert_close(scores.accuracy, [values["acc"] for values in expected["per_class"].values()])


def test_scannet_values():
    expected, scores = SCANNET["scannet-official"], semantic_scores(reduce(add, golden_counts()), "skip-unseen")
    assert_close(scores.miou, expected["miou"])
    assert_close(scores.iou, [values["iou"] for values in expected["per_class"].values()])


@pytest.mark.parametrize("classes", [19, 15, 10])
def test_opengaussian_values(classes):
    expected = SCANNET[f"opengaussian-{classes}"]
    scenes = [semantic_scores(counts, "skip-untrue") for counts in golden_counts(expected["class_ids"])]
    ours = [[scene.miou, scene.macc] for scene in scenes]
    assert_close(ours, [[scene["miou"], scene["macc"]] for scene in expected["per_scene"].values()], 1e-6)
    assert_close(np.mean(ours, axis=0), [expected["miou"], expected["macc"]], 1e-6)


@pytest.mark.parametrize("k", [1, 3])
def test_scannetpp_values(k):
    expected = SCANNETPP[f"top{k}"]
    with np.load(GOLDEN / "scannetpp" / "arrays.npz") as arrays:
        scenes = [[arrays[f"{scene}_{part}"] for part in ("gt", "pred", "masked")] for scene in SCANNETPP["scenes"]]
    counts = reduce(add, (count_top_k(truth, ranked, 100, k, masked) for truth, ranked, masked in scenes))
    scores = semantic_scores(counts, "skip-unseen")
    assert counts.true.sum() == expected["scored_vertices"]
    assert_close(scores.miou, expected["miou"])
    assert_close(scores.iou, expected["per_class_iou"])


@given(st.lists(st.integers(-5, 2000), max_size=30), st.lists(st.integers(0, 2000), min_size=1, unique=True))
def test_restricting_is_a_look_up(labels, kept):
    labels += kept
    expected = [kept.index(label) if label in kept else -1 for label in labels]
    assert restricted(np.array(labels), kept).tolist() == expected


def test_a_padded_guess_does_not_match_padded_truth():
    counts = count_top_k(np.array([[1, -1, -1]]), np.array([[0, -1, -1]]), 2, k=3)
    assert counts.to_json() == {"correct": [0, 0], "true": [0, 1], "predicted": [1, 0]}


def test_a_scene_without_labels_has_no_score():
    scores = semantic_scores(count_classes(np.full(4, -1), np.zeros(4, int), 3), "skip-untrue")
    assert np.isnan([scores.miou, scores.macc, scores.overall_accuracy]).all()


def test_predictions_of_another_shape_are_not_broadcast():
    with pytest.raises(ValueError, match="shape"):
        count_classes(np.zeros(4, int), np.zeros((4, 1), int), 3)
