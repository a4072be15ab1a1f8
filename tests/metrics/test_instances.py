import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.datasets.scannet.dataset import ScanNet, ScanNetConfig
from bench.metrics.instances import PredictedInstance, instance_scores, match_instances
from tests.metrics.literal_ap import literal_ap, random_scene

GOLDEN = Path(__file__).parents[1] / "golden" / "scannet"
SEEDS = st.integers(0, 2**32)


def submitted(scene, truth):
    for line in (GOLDEN / "instance" / f"{scene}.txt").read_text().splitlines():
        mask, label, score = line.split()
        points = np.flatnonzero(np.loadtxt(GOLDEN / "instance" / mask))
        yield PredictedInstance(points, truth.class_ids.index(int(label)), float(score))


def test_scannets_own_script_gives_the_same_values():
    expected = json.loads((GOLDEN / "expected.json").read_text())["scannet-instance"]
    dataset = ScanNet(GOLDEN / "data", ScanNetConfig())
    tallies = []
    for scene in dataset.scene_names():
        truth = dataset.point_truth(scene)
        tallies.append(match_instances(truth.classes, truth.instances, submitted(scene, truth), truth.things))
    scores = instance_scores(json.loads(json.dumps(tallies)), 20)

    assert scores.means() == pytest.approx({key: expected[key] for key in ("map", "ap50", "ap25")}, abs=1e-9)
    assert [truth.class_names[label] for label in truth.things] == list(expected["per_class"])
    for ours, theirs in [("map", "ap"), ("ap50", "ap50"), ("ap25", "ap25")]:
        wanted = np.array([values[theirs] for values in expected["per_class"].values()], float)
        np.testing.assert_allclose(scores.per_class()[ours][list(truth.things)], wanted, rtol=0, atol=1e-9)


@settings(max_examples=100)
@given(SEEDS, st.integers(0, 30))
def test_it_agrees_with_the_literal_loop(seed, predictions):
    rng = np.random.default_rng(seed)
    scenes = [random_scene(rng, 120, 10, predictions, 3) for _ in range(2)]
    ours = instance_scores((match_instances(c, i, iter(p), [1, 2], min_points=5) for c, i, p in scenes), 3)
    np.testing.assert_allclose(ours.ap, literal_ap(scenes, [1, 2], 3, min_points=5), rtol=0, atol=1e-12)


@given(SEEDS)
def test_scannetpp_settings_equal_deleting_masked_points_and_voiding_the_first_object(seed):
    rng = np.random.default_rng(seed)
    classes, instances, predictions = random_scene(rng, 200, 8, 25, 2)
    kept = rng.random(200) > 0.3
    tally = match_instances(
        classes, instances, predictions, [0, 1], masked=np.flatnonzero(~kept), first_instance=1, min_points=8
    )
    renumbered = np.cumsum(kept) - 1
    cut = [p._replace(points=renumbered[p.points[kept[p.points]]]) for p in predictions]
    expected = literal_ap([(classes[kept], instances[kept] - 1, cut)], [0, 1], 2, min_points=8)
    np.testing.assert_allclose(instance_scores([tally], 2).ap, expected, rtol=0, atol=1e-12)


def test_a_prediction_on_void_alone_leaves_a_miss():
    classes, instances = np.repeat([0, -1], 100), np.repeat([0, -1], 100)
    tally = match_instances(classes, instances, [PredictedInstance(np.arange(100, 200), 0, 1.0)], [0])
    assert instance_scores([tally], 1).means() == {"map": 0, "ap50": 0, "ap25": 0}


def test_a_scene_without_instances_has_no_score():
    nothing = np.full(200, -1)
    tally = match_instances(nothing, nothing, [PredictedInstance(np.arange(200), 0, 1.0)], [0])
    assert np.isnan(instance_scores([tally], 1).means()["map"])
