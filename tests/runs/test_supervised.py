from dataclasses import replace

import numpy as np
import pytest

import bench
from bench.datasets.synthetic.dataset import Synthetic
from tests.methods.gcept.test_gcept import PTV3, SPUNET, TOYS

SMALL = {
    "gcept": TOYS | PTV3 | {"geometry.cell": 0.06, "geometry.steps": 4},
    "ptv3": TOYS | PTV3,
    "spunet": TOYS | SPUNET,
}


def settings_of(method, changes=()):
    return {f"method.{key}": value for key, value in (SMALL[method] | dict(changes)).items()} | {"data.size": "tiny"}


@pytest.fixture
def run(tmp_path):
    def run(method="gcept", changes=(), data=(), **options):
        return bench.run(
            method, "synthetic", settings=settings_of(method, changes) | dict(data), out=tmp_path, **options
        )

    return run


def recomputed(record):
    return {name for name, cost in record.stages.items() if not cost.cached}


@pytest.mark.parametrize("method", SMALL)
def test_training_raises_the_score(run, method):
    trained, untrained = run(method, {"training.epochs": 20}), run(method, {"training.rate": 1e-9})
    assert trained.scenes["scene0"]["miou"] > max(0.4, 2 * untrained.scenes["scene0"]["miou"])
    assert ("geometry" in trained.stages) == (method == "gcept")


def test_instances_are_learnt_when_the_protocol_asks_for_them(run):
    trained, untrained = (
        run(changes=changes, protocol="pointcept-instance")
        for changes in ({"training.epochs": 30}, {"training.rate": 1e-9})
    )
    assert trained.metrics["ap25"] > untrained.metrics["ap25"] + 0.4


def test_the_record_says_how_it_was_trained_and_evaluated(run):
    record = bench.load_record(run().folder)
    assert record.training.facts.items() >= {"evaluation": "one-pass", "checkpoint": "last", "scans": 8}.items()
    assert any((record.folder / "training" / "logs").iterdir())
    assert (record.folder / "scenes" / "scene0" / "points.jpg").is_file()


def test_a_change_recomputes_only_what_it_must(run):
    first = run()
    assert recomputed(run()) == set()
    precise = run(changes={"evaluation.mode": "precise", "evaluation.views": "plain"})
    assert (recomputed(precise), precise.training.facts["evaluation"]) == ({"method", "score"}, "precise")
    assert recomputed(run(seed=3)) == {"training", "method", "score"}
    assert run(data={"data.scenes": 2}).training.stages["training"] == replace(first.stages["training"], cached=True)


def test_its_predictions_score_the_same_from_their_files(run, tmp_path):
    record, data = run(), {"data.size": "tiny", "data.scan": True}
    again = bench.score(
        "synthetic", predictions=record.folder / "predictions", protocol="pointcept", settings=data, out=tmp_path
    )
    assert again.metrics == record.metrics


def test_scored_truth_never_reaches_training_or_prediction(run, monkeypatch):
    first, point_truth = run(), Synthetic.point_truth

    def scrambled(self, scene):
        truth = point_truth(self, scene)
        return replace(truth, classes=np.roll(truth.classes, 1000)) if scene == "scene0" else truth

    monkeypatch.setattr(Synthetic, "point_truth", scrambled)
    again = run()
    assert recomputed(again) == {"score"}
    assert again.metrics != first.metrics


def test_a_scan_without_images_is_refused_by_gcept_alone(run, monkeypatch):
    capture = Synthetic.capture
    monkeypatch.setattr(Synthetic, "capture", lambda self, scene: replace(capture(self, scene), views=()))
    with pytest.raises(bench.InputError, match="scene0 has no posed images"):
        run()
    assert run("ptv3").metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": {"data.split": "train"}}, "both trained on and scored"),
        ({"data": {"data.scan": False}}, "data.scan=true"),
        ({"protocol": "lerf-3d"}, "cannot answer.*pointcept"),
        ({"protocol": "opengaussian-19-opacity"}, "cannot answer"),
        ({"scale": "part"}, "no part scale"),
        ({"method": "ptv3", "changes": {"checkpoint": "absent.pth"}}, "absent.pth does not exist"),
    ],
)
def test_what_cannot_work_is_refused_before_training(run, tmp_path, options, message):
    with pytest.raises(bench.InputError, match=message):
        run(**options)
    assert not any(tmp_path.iterdir())


def test_export_writes_pointcept_folders_and_overwrites_none(tmp_path):
    (folder,) = bench.export_gaussians("synthetic", tmp_path, settings=settings_of("gcept"))
    arrays = {path.stem: np.load(path) for path in folder.iterdir()}
    assert folder == tmp_path / "val" / "scene0"
    assert len(arrays["coord"]) == len(arrays["weight"]) == len(arrays["segment"]) == arrays["inverse"].max() + 1
    with pytest.raises(bench.InputError, match="nothing is overwritten"):
        bench.export_gaussians("synthetic", tmp_path, settings=settings_of("gcept"))
