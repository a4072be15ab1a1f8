import subprocess
import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from bench.datasets.scans import pointcept
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.datasets.synthetic.world import CLASS_NAMES
from bench.errors import InputError
from bench.methods.gcept.config import PRESETS, PTV3_BASELINE_PRESETS, SPUNET_BASELINE_PRESETS
from bench.methods.gcept.export import write_pointcept
from bench.methods.gcept.inputs import Input, channels_of, features_of, input_of
from bench.methods.gcept.method import Segmentation
from bench.methods.gcept.network import TrainedNetwork, build_network
from bench.methods.method import LabelsPoints, ProposesInstances, Query
from bench.methods.trained import LabelledScan, Scan, Task
from bench.metrics.instances import instance_scores, match_instances
from bench.metrics.semantic import count_classes, semantic_scores
from bench.nets.training import loop
from bench.nets.training.batches import Batches
from bench.nets.training.cloud import Cloud
from bench.splat.scan_fit import fit_scan
from bench.store.npz import read_arrays, write_arrays

CPU = torch.device("cpu")
SEMANTIC, INSTANCE = (Task(kind, CLASS_NAMES, (0,)) for kind in ("semantic", "instance"))
CLASSES = [Query(name, np.zeros(0)) for name in CLASS_NAMES]

TOYS = {
    "cell": 0.14,
    "training.epochs": 1,
    "training.max_points": 2000,
    "training.rate": 0.01,
    "pointgroup.radius": 0.2,
}
SHAPES = {"encoder_channels": (16, 32), "encoder_depths": (1, 1), "decoder_channels": (16,), "decoder_depths": (1,)}
PTV3 = {f"ptv3.{key}": value for key, value in (SHAPES | {"encoder_heads": (1, 1), "decoder_heads": (1,)}).items()}
SPUNET = {
    f"spunet.{key}": value for key, value in (SHAPES | {"decoder_channels": (16, 16), "decoder_depths": (1, 1)}).items()
}
GCEPT = PRESETS["default"].changed(TOYS | PTV3 | SPUNET | {"geometry.cell": 0.06, "geometry.steps": 4})
POINTS = PTV3_BASELINE_PRESETS["default"].changed(TOYS | PTV3)


@cache
def labelled(name):
    split = "train" if name.startswith("train") else "val"
    dataset = Synthetic(SyntheticConfig(size="tiny", scan=True, split=split))
    capture, normals, truth = dataset.capture(name), dataset.normals(name), dataset.point_truth(name)
    scan = Scan(capture.points, normals, fit_scan(capture, normals, GCEPT.geometry, CPU))
    return LabelledScan(name, scan, truth.classes, truth.instances)


def train(config, folder, task=SEMANTIC, seed=0, count=2):
    return Segmentation(config).train([partial(labelled, f"train{i}") for i in range(count)], task, seed, CPU, folder)


def untrained(config, task):
    return TrainedNetwork(build_network(config, task, 0), config, task, {})


def test_classes_are_learnt(tmp_path):
    val, config = labelled("scene0"), GCEPT.changed({"training.epochs": 25})

    def miou(trained):
        counts = count_classes(val.classes, trained.fit(val.scan).label_points(CLASSES, "whole"), len(CLASSES))
        return semantic_scores(counts, "skip-untrue").miou

    trained = train(config, tmp_path, count=8)
    assert miou(untrained(config, SEMANTIC)) < 0.15
    assert miou(trained) > 0.6
    assert trained.facts["cells_with_a_choice"] > 0.5
    assert (trained.facts["checkpoint"], trained.facts["steps"], trained.facts["evaluation"]) == (
        "last",
        100,
        "one-pass",
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == [loop.CHECKPOINT, loop.LOGS]


def test_instances_are_learnt(tmp_path):
    val, config = labelled("scene0"), GCEPT.changed({"training.epochs": 35, "backbone": "spunet"})

    def ap50(trained):
        model = trained.fit(val.scan)
        model = Segmentation(config).load(model.arrays(), INSTANCE)
        found = [one._replace(label=one.label + 1) for one in model.propose_instances(CLASSES[1:], "whole")]
        matches = match_instances(val.classes, val.instances, found, range(1, len(CLASSES)))
        return instance_scores([matches], len(CLASSES)).means()["ap50"]

    assert ap50(untrained(config, INSTANCE)) < 0.25
    assert ap50(train(config, tmp_path, INSTANCE, count=8)) >= 0.5


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    config, shards_at = GCEPT.changed({"training.epochs": 4}), Batches.shards_at
    whole = train(config, tmp_path / "whole").arrays()
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(Batches, "shards_at", lambda self, step: sys.exit() if step == 3 else shards_at(self, step))
    with pytest.raises(SystemExit):
        train(config, tmp_path / "cut")
    monkeypatch.setattr(Batches, "shards_at", lambda self, step: sys.exit() if step < 2 else shards_at(self, step))
    np.testing.assert_equal(train(config, tmp_path / "cut").arrays(), whole)
    with pytest.raises(InputError, match="other scans, settings or seed"):
        train(config, tmp_path / "cut", seed=1)


def test_answers_survive_the_cache_and_are_always_the_same(tmp_path):
    method, scan = Segmentation(GCEPT), labelled("scene0").scan
    trained = train(GCEPT, tmp_path)
    write_arrays(tmp_path / "trained.npz", trained.arrays())
    again = method.load_trained(read_arrays(tmp_path / "trained.npz"), SEMANTIC, CPU)
    write_arrays(tmp_path / "model.npz", again.fit(scan).arrays())
    model, first = method.load(read_arrays(tmp_path / "model.npz"), SEMANTIC), trained.fit(scan)
    np.testing.assert_equal(model.rank_points(CLASSES), first.rank_points(CLASSES))
    assert (again.facts, model.facts) == (trained.facts, first.facts)

    labels = model.label_points(CLASSES, "whole")
    assert (model.label_points(CLASSES[::-1], "whole") == len(CLASSES) - 1 - labels).all()
    assert (model.label_points(CLASSES[1:], "whole") == labels - 1).all()
    with pytest.raises(InputError, match="did not learn sofa"):
        model.label_points([Query("sofa", np.zeros(0))], "whole")


def test_point_features_in_gcept_are_the_baseline(tmp_path):
    config = GCEPT.changed({"features": "III"})
    assert Segmentation(config).geometry is None
    np.testing.assert_equal(train(config, tmp_path / "a").arrays(), train(POINTS, tmp_path / "b").arrays())


@pytest.mark.parametrize(
    ("features", "degree", "channels"),
    [("I", 1, 3), ("II", 1, 3), ("III", 1, 6), ("IV", 1, 20), ("V", 3, 68), ("VI", 1, 32)],
)
def test_the_feature_sets(features, degree, channels):
    changes = {"features": features, "geometry.sh_degree": degree, "geometry.kind": "2dgs"}
    assert channels_of(PRESETS["paper"].changed(changes)) == channels
    weights = input_of(labelled("scene0").scan, GCEPT.changed({"features": features})).cloud.weights
    assert (weights is not None) == (features == "VI")


def test_all_descriptions_of_a_gaussian_give_the_same_features():
    scan = labelled("scene0").scan
    original = scan.gaussians.gaussians
    original = replace(
        original,
        log_scales=original.log_scales
        + torch.rand(original.log_scales.shape, generator=torch.Generator().manual_seed(0)),
    )

    def features(gaussians):
        changed = replace(scan, gaussians=replace(scan.gaussians, gaussians=gaussians))
        return features_of(GCEPT).of(input_of(changed, GCEPT).cloud)

    turned = Rotation.from_quat(original.rotations, scalar_first=True) * Rotation.from_euler("z", 90, degrees=True)
    swapped = replace(
        original,
        rotations=torch.tensor(turned.as_quat(scalar_first=True), dtype=torch.float32),
        log_scales=original.log_scales[:, [1, 0, 2][: original.log_scales.shape[1]]],
    )
    np.testing.assert_equal(features(replace(original, rotations=-original.rotations)), features(original))
    np.testing.assert_allclose(features(swapped), features(original), atol=1e-5)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 2), st.integers(-1, 3)), min_size=1, max_size=30))
def test_a_gaussian_takes_the_commonest_labels_of_its_points(points):
    def commonest(labels):
        return max(sorted(votes := [label for label in labels if label >= 0]), key=votes.count, default=-1)

    rows, classes, instances = np.array(points).T
    cloud = Input(Cloud(*np.zeros((3, 4, 3))), rows).labelled(classes, instances)
    for row, label in enumerate(cloud.classes):
        assert label == commonest(classes[rows == row])
        assert cloud.instances[row] == commonest(instances[(rows == row) & (classes == label) & (label >= 0)])


def test_limited_training_reads_only_its_scans_and_labels(tmp_path, monkeypatch):
    method = Segmentation(POINTS.changed({"training.scene_share": 0.1, "training.labelled_points": 20}))
    used, seen = method.scans_used(20), []
    scans = [partial(labelled, "train0") if index in used else None for index in range(20)]
    monkeypatch.setattr(
        "bench.methods.gcept.training.train", lambda _, loss, shards_at, *rest: seen.extend(shards_at(0))
    )
    assert method.train(scans, SEMANTIC, 0, CPU, tmp_path).facts["scans"] == 2
    assert 10 < (seen[0].classes >= 0).sum() <= 40


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good: replace(good, scan=replace(good.scan, gaussians=None)), "train0 has no fitted Gaussians"),
        (lambda good: replace(good, instances=None), "train0 has classes but no instances"),
        (lambda good: replace(good, classes=good.classes[1:]), "labels of train0 do not match"),
        (lambda good: replace(good, classes=good.classes * 0 - 1), "no labelled point"),
        (
            lambda good: replace(
                good,
                scan=replace(good.scan, points=replace(good.scan.points, positions=good.scan.points.positions * 1e3)),
            ),
            "in metres",
        ),
    ],
)
def test_bad_scans_are_refused_before_training(tmp_path, spoil, message):
    with pytest.raises(InputError, match=message):
        Segmentation(GCEPT).train([lambda: spoil(labelled("train0"))], INSTANCE, 0, CPU, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_scored_scan_without_gaussians_is_refused():
    with pytest.raises(InputError, match="no fitted Gaussians"):
        untrained(GCEPT, SEMANTIC).fit(replace(labelled("scene0").scan, gaussians=None))


def test_a_pointcept_checkpoint_is_evaluated_as_its_release_would(tmp_path):
    weights, scan = build_network(POINTS, SEMANTIC, 5).state_dict(), labelled("scene0").scan
    torch.save({"state_dict": {f"module.{name}": value for name, value in weights.items()}}, tmp_path / "best.pth")
    config = POINTS.changed({"checkpoint": str(tmp_path / "best.pth")})
    with pytest.raises(InputError, match="which Pointcept release"):
        train(config, tmp_path)
    old = config.changed({"checkpoint_version": "v1.5.1"})
    method = Segmentation(old)
    trained = method.load_trained(method.train([], SEMANTIC, 0, CPU, tmp_path).arrays(), SEMANTIC, CPU)
    torch.testing.assert_close(trained.network.state_dict(), weights)
    assert trained.network.backbone.config.version == "v1.5.1"
    assert "scored split" in trained.facts["checkpoint"]
    colours = features_of(old).of(input_of(scan, old).cloud)[:, :3]
    np.testing.assert_allclose(colours, scan.points.colours / 127.5 - 1, atol=1e-6)


def test_the_exported_folder_is_pointcepts_and_holds_the_same_gaussians(tmp_path):
    source = labelled("scene0")
    write_pointcept(tmp_path / "val", source, GCEPT, "segment20")
    write_pointcept(tmp_path / "test", source.scan, GCEPT)
    files, gaussians = (
        {path.stem: np.load(path) for path in (tmp_path / "val").iterdir()},
        source.scan.gaussians.gaussians,
    )
    assert files.keys() - {path.stem for path in (tmp_path / "test").iterdir()} == {"segment20", "instance"}
    np.testing.assert_allclose(pointcept.read_cloud(tmp_path / "val").positions, gaussians.means, atol=1e-5)
    classes, _ = pointcept.read_labels(tmp_path / "val", "segment20.npy", len(CLASSES))
    assert (classes[files["inverse"], 0] == source.classes).mean() > 0.98
    read = replace(gaussians, rotations=torch.tensor(files["rotation"]), log_scales=torch.tensor(files["scale"]).log())
    torch.testing.assert_close(read.axes @ read.axes.mT, gaussians.axes @ gaussians.axes.mT, atol=1e-7, rtol=1e-3)
    np.testing.assert_allclose(
        files["weight"] * source.scan.gaussians.weight.mean(), source.scan.gaussians.weight, 1e-5
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_presets_differ_only_in_their_input(preset):
    ours = PRESETS[preset].flattened()
    assert ours["cell"] >= 2 * ours["geometry.cell"]
    for baseline in (PTV3_BASELINE_PRESETS[preset], SPUNET_BASELINE_PRESETS[preset]):
        assert [key for key, value in baseline.flattened().items() if ours.get(key, value) != value] == ["features"]
        with pytest.raises(InputError, match="features=VI"):
            baseline.changed({"features": "VI"})


def test_what_a_run_can_tell_before_any_work():
    method = Segmentation(GCEPT)
    assert issubclass(method.model_type("semantic"), LabelsPoints)
    assert issubclass(method.model_type("instance"), ProposesInstances)
    assert Segmentation(GCEPT.changed({"evaluation.mode": "precise"})).training_key == method.training_key
    assert Segmentation(GCEPT.changed({"training.lovasz": False})).training_key != method.training_key
    check = "import sys, bench.methods.gcept.config, bench.methods.trained; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
