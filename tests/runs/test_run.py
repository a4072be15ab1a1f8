import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

import bench
from bench.datasets.lerf_ovs import OFFICIAL_SCENES
from bench.methods.treegs.method import TreeGaussian
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from tests.runs.captures import PriorsFromTruth, write_capture

QUICK = {"geometry.steps": 300, "method.global_stage.steps": 150, "method.local_stage.steps": 100}
ORACLE = QUICK | {"data.size": "tiny", "priors": "oracle"}
STAGES = {"geometry", "masks", "embeddings", "method", "pictures", "score"}


@pytest.fixture
def synthetic(tmp_path):
    def run(changes=(), **options):
        options = {"protocol": "lerf-3d-visible", "out": tmp_path} | options
        return bench.run("treegs", "synthetic", settings=ORACLE | dict(changes), **options)

    return run


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    """Runs on whatever has been written under `data`."""
    monkeypatch.setattr("bench.runs.open_vocabulary.Sources", PriorsFromTruth)

    def run(changes=(), data="data", **options):
        settings = QUICK | {"method.cascade": "whole"} | dict(changes)
        return bench.run(
            "treegs", "lerf_ovs", data=tmp_path / data, settings=settings, out=tmp_path / "runs", **options
        )

    return run


def recomputed(record):
    return {name for name, cost in record.stages.items() if not cost.cached}


def test_exact_priors_find_wholes_and_parts(synthetic):
    assert synthetic().groups["whole"]["miou"] > 0.85
    assert synthetic(scale="part").groups["part"]["miou"] > 0.6


def test_a_run_folder_holds_its_record_predictions_and_pictures(synthetic):
    record = synthetic()
    assert bench.load_record(record.folder).model_dump_json() == record.model_dump_json()
    assert record.oracle
    assert record.details["scene0"].facts["held_out"] == ["frame_00001", "frame_00009"]
    assert record.metrics["miou"] == pytest.approx(np.mean([row["iou"] for row in record.details["scene0"].rows]))
    assert np.array(PIL.Image.open(record.folder / "predictions/scene0/frame_00001/mug.png")).any()
    for name in ("geometry", "masks", "features", "clusters", "queries/mug handle"):
        assert np.array(PIL.Image.open(record.folder / "scenes" / "scene0" / f"{name}.jpg")).std() > 10


def test_a_repeat_reuses_every_stage_and_a_change_only_what_it_must(synthetic):
    first, again = synthetic(), synthetic()
    assert (set(again.stages), recomputed(again), again.metrics) == (STAGES, set(), first.metrics)
    assert again.folder != first.folder
    assert recomputed(synthetic(scale="subpart")) == {"score"}
    assert recomputed(synthetic(seed=7)) == {"method", "pictures", "score"}
    assert recomputed(synthetic({"oracle.over_segmentation": 0.2})) == STAGES - {"geometry"}


def test_the_same_seed_gives_the_same_metrics_from_nothing(synthetic, tmp_path, monkeypatch):
    first = synthetic()
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "empty"))
    again = synthetic()
    assert recomputed(again) == STAGES
    assert again.details["scene0"].rows == first.details["scene0"].rows


@pytest.mark.parametrize("protocol", ["lerf-3d", "lerf-2d", "click", "pointcept"])
def test_other_protocols_question_the_same_model(synthetic, protocol):
    synthetic()
    record = synthetic(protocol=protocol)
    assert recomputed(record) <= {"score"}
    assert record.metrics["miou"] > 0.3


def test_a_saved_scene_answers_without_the_cache(synthetic, tmp_path, monkeypatch):
    folder = shutil.move(synthetic().folder, tmp_path / "moved")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "empty"))
    scene = bench.SavedScene(folder, "scene0")
    mug, cone = scene.select("mug"), scene.select("traffic cone")
    assert mug.any()
    assert not (mug & cone).any()

    x, y = scene.cameras["frame_00002"].project(np.median(scene.gaussians.means[cone], axis=0))[0]
    assert np.array_equal(scene.click("frame_00002", x, y), cone)
    with pytest.raises(bench.InputError, match="booleans"):
        scene.export(mug.astype(int), tmp_path / "mug.ply")
    scene.export(mug, tmp_path / "mug.ply")
    everything = read_gaussians(Path(folder, "scenes/scene0/gaussians.ply"))
    np.testing.assert_allclose(read_gaussians(tmp_path / "mug.ply").means, everything.means[mug], atol=1e-5)


def test_the_world_frame_does_not_matter(on_disk, tmp_path):
    write_capture(tmp_path / "data")
    turn = Rotation.from_euler("xyz", (70, -130, 20), degrees=True).as_matrix()
    write_capture(tmp_path / "far", turn=turn, shift=(4e6, -3e5, 77), scale=250)
    write_capture(tmp_path / "small", turn=turn.T, scale=1e-3)
    scores = [on_disk(data=data).metrics["miou"] for data in ("data", "far", "small")]
    assert min(scores) > 0.7
    assert np.ptp(scores) < 0.03


def test_exported_gaussians_skip_the_fit(on_disk, tmp_path, monkeypatch):
    write_capture(tmp_path / "data", shift=(5, 6, 7), scale=3)
    fitted = on_disk()
    monkeypatch.delattr("bench.runs.open_vocabulary.fit_gaussians")
    imported = on_disk({"geometry.ply": str(fitted.folder / "scenes/{scene}/gaussians.ply")})
    assert imported.details["toys"].facts["psnr"] == pytest.approx(fitted.details["toys"].facts["psnr"], abs=0.01)
    assert imported.metrics["miou"] == pytest.approx(fitted.metrics["miou"], abs=0.02)


def test_changed_files_are_never_answered_from_the_cache(on_disk, tmp_path):
    folder = write_capture(tmp_path / "data")
    on_disk()

    label = tmp_path / "data/label/toys/frame_00006.json"
    label.write_text(label.read_text().replace('"mug"', '"cup"'))
    relabelled = on_disk()
    assert recomputed(relabelled) == {"score"}
    assert "cup" in {row["query"] for row in relabelled.details["toys"].rows}

    PIL.Image.new("RGB", (128, 96)).save(folder / "images/frame_00009.png")
    assert recomputed(on_disk()) == {"pictures", "score"}, "a withheld view reaches neither geometry nor method"
    PIL.Image.new("RGB", (128, 96)).save(folder / "images/frame_00002.png")
    assert recomputed(on_disk()) >= {"geometry", "method"}


def test_a_scene_without_labels_runs_only_when_named(on_disk, tmp_path):
    write_capture(tmp_path / "data")
    write_capture(tmp_path / "data", "bare", labels=False)
    both, named = on_disk(), on_disk(scenes="bare")
    assert (list(both.details), both.unlabelled) == (["toys"], ["bare"])
    assert (named.metrics, named.left_out) == ({}, ["toys"])
    assert (named.folder / "scenes/bare/clusters.jpg").is_file()


def test_gaussians_in_another_frame_are_refused(on_disk, tmp_path):
    write_capture(tmp_path / "data")
    write_capture(tmp_path / "other", turn=Rotation.from_euler("z", 90, degrees=True).as_matrix(), scale=0.5)
    ply = on_disk().folder / "scenes/toys/gaussians.ply"
    with pytest.raises(bench.InputError, match="frame of its poses"):
        on_disk({"geometry.ply": str(ply)}, data="other")


def test_a_scans_gaussians_must_be_in_the_order_of_its_vertices(synthetic, tmp_path):
    scan = {"data.scan": True, "geometry.steps": 50, "method.cascade": "whole"}
    ply = synthetic(scan).folder / "scenes/scene0/gaussians.ply"
    assert synthetic(scan | {"geometry.ply": str(ply)}).metrics
    write_gaussians(tmp_path / "reversed.ply", read_gaussians(ply).map(lambda tensor: tensor.flip(0)))
    with pytest.raises(bench.InputError, match="in their order"):
        synthetic(scan | {"geometry.ply": str(tmp_path / "reversed.ply")})


def test_only_the_official_scenes_and_labels_pass_for_the_benchmark(tmp_path):
    def score(root, names):
        for name in names:
            write_capture(root, name)
            (root / "masks" / name).mkdir(parents=True)
            PIL.Image.new("L", (128, 96)).save(root / "masks" / name / "frame_00001_mug.png")
        return bench.score("lerf_ovs", data=root, predictions=root / "masks", protocol="lerf-3d", out=tmp_path)

    own, official = score(tmp_path / "own", "abcd"), score(tmp_path / "official", OFFICIAL_SCENES)
    assert (own.official_scenes, official.official_scenes) == (None, 4)
    assert "not LERF-OVS's own scenes" in own.caveats[0]
    assert "papers score 208" in official.caveats[0]


def test_rescored_predictions_keep_the_oracle_flag(synthetic, tmp_path):
    options = {"protocol": "lerf-3d", "settings": {"data.size": "tiny"}, "out": tmp_path}
    record = bench.score("synthetic", predictions=synthetic().folder / "predictions", **options)
    assert record.oracle
    assert "made for 'lerf-3d-visible'" in record.caveats[0]


def test_labels_are_found_in_another_case_or_unicode_form(on_disk, tmp_path):
    write_capture(tmp_path / "data", "caf\u00e9")
    (tmp_path / "data/label/caf\u00e9").rename(tmp_path / "data/label/Cafe\u0301")
    assert list(on_disk().scenes) == ["caf\u00e9"]


def fail(monkeypatch, *faults):
    """In the first scenes, after their fits."""
    faults, load = iter(faults), TreeGaussian.load

    def load_or_fail(self, arrays):
        for fault in faults:
            raise fault
        return load(self, arrays)

    monkeypatch.setattr(TreeGaussian, "load", load_or_fail)


@pytest.mark.parametrize("kind", [MemoryError, bench.InputError])
def test_a_failed_scene_spares_the_others_and_voids_the_total(synthetic, monkeypatch, kind):
    fail(monkeypatch, kind("too large"))
    record = synthetic({"data.scenes": 2})
    assert record.failed == {"scene0": f"{kind.__name__}: too large"}
    assert (list(record.scenes), record.metrics) == (["scene1"], {})
    assert "load_or_fail" in (record.folder / "scene0.error.txt").read_text()


def test_bad_input_that_stops_every_scene_alike_is_the_runs_fault(synthetic, monkeypatch, tmp_path):
    fail(monkeypatch, *map(bench.InputError, ("The model is damaged.", "The model is damaged.", "One.", "Another.")))
    with pytest.raises(bench.InputError, match="The model is damaged"):
        synthetic({"data.scenes": 2})
    assert not any(tmp_path.iterdir())
    assert list(synthetic({"data.scenes": 2}).failed) == ["scene0", "scene1"]


def test_a_disk_that_is_full_for_one_scene_and_its_traceback_loses_no_work(synthetic, monkeypatch):
    whole, replace = synthetic({"data.scenes": 2}), Path.replace

    def replace_if_room(self, target):
        if "scene0" in str(target):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_if_room)
        record = bench.load_record(synthetic({"data.scenes": 2}).folder)
    assert ("space" in record.failed["scene0"], list(record.scenes)) == (True, ["scene1"])
    again = synthetic({"data.scenes": 2})
    assert (recomputed(again), again.metrics) == (set(), whole.metrics)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "images/frame_00003.png").unlink(), "missing.*frame_00003"),
        (lambda folder: PIL.Image.new("RGB", (64, 48)).save(folder / "images/frame_00003.png"), "frame_00003.*64x48"),
        (lambda folder: (folder / "points.ply").write_bytes((folder / "points.ply").read_bytes()[:900]), "points.ply"),
    ],
)
def test_a_fault_in_the_last_scene_is_found_before_the_first_is_begun(on_disk, tmp_path, damage, message):
    write_capture(tmp_path / "data", "a")
    damage(write_capture(tmp_path / "data", "z"))
    with pytest.raises(bench.InputError, match=message):
        on_disk()
    assert not any(tmp_path.glob("runs/*"))


def test_langsplat_features_refuse_the_default_text_encoder(tmp_path):
    write_capture(tmp_path)
    with pytest.raises(bench.InputError, match="laion2b_s34b_b88k"):
        bench.run("treegs", "lerf_ovs", data=tmp_path, settings={"priors": "langsplat"}, out=tmp_path / "runs")


def test_a_record_from_a_later_format_is_refused(synthetic):
    path = synthetic().folder / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(bench.InputError, match="format"):
        bench.load_record(path)


@pytest.mark.models
def test_real_models_find_the_toys(tmp_path):
    few = {"data.size": "tiny", "masks.max_views": 3, "masks.prompts": 32, "method.cascade": "whole"}
    record = bench.run("treegs", "synthetic", settings=QUICK | few, out=tmp_path)
    assert not record.oracle
    assert record.models["masks"].startswith("facebook/sam-vit-base@")
    assert record.groups["whole"]["miou"] > 0.5
