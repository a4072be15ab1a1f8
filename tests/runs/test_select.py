import json
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import torch

import bench
from bench.cli.main import main
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.metrics.masks import iou
from bench.oracles.priors import OraclePriors
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from bench.scene.lens import Lens
from bench.splat.config import FIT_PRESETS
from tests.runs.captures import PriorsFromTruth, write_capture
from tests.scene.splat_files import write_compressed, write_splat
from tests.scene.test_posing import save_turned

TOYS = Synthetic(SyntheticConfig(size="tiny"))
CONE = "traffic cone"


@pytest.fixture(scope="module", autouse=True)
def no_models():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.runs.open_vocabulary.Sources", PriorsFromTruth)
        patch.setattr("bench.runs.selecting.fitting.Sources", PriorsFromTruth)
        patch.setattr("bench.runs.saved.Embedder", lambda *_: SimpleNamespace(embed_text=OraclePriors.embed_text))
        patch.setitem(FIT_PRESETS, "default", FIT_PRESETS["default"].changed({"steps": 200}))
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("data"), shift=(5, 6, 7), scale=3, labels=False)


@pytest.fixture
def toys(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, Path("toys"))


@pytest.fixture(scope="module")
def trained(original, tmp_path_factory):
    """In the capture's coordinates, with harmonics of a degree that our fit does not have."""
    scene, path = bench.open_scene(original), tmp_path_factory.mktemp("splat") / "fit.ply"
    write_gaussians(path, scene.gaussians, scene.frame)
    fitted = read_gaussians(path)
    higher = 0.01 * torch.randn(len(fitted), 12, 3, generator=torch.Generator().manual_seed(0))
    return replace(fitted, sh=torch.cat([fitted.sh, higher], dim=1))


@pytest.fixture
def command(monkeypatch, capsys):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["bench", "select", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return command


def true_mask(view, text=CONE):
    segments = TOYS.segments("scene0", view)
    return segments.labels[0] == segments.names.index(text)


def finds_the_cone(found):
    return iou(found.scene.mask(found.selection, "frame_00001"), true_mask("frame_00001")) > 0.8


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def pose_as_given(monkeypatch, posed):
    """The toys are too smooth for SIFT."""
    capture = TOYS.capture("scene0")
    cameras = [view.camera for view in capture.views[:posed]]
    poses = {
        "posed": np.arange(posed),
        "parameters": np.array([(camera.fx, camera.cx, camera.cy, 0) for camera in cameras]),
        "world_to_camera": np.array([camera.world_to_camera for camera in cameras]),
    }
    monkeypatch.setattr("bench.scene.posing.find_poses", lambda *_: poses | vars(capture.points))


def test_the_command_writes_what_is_asked_and_nothing_else(toys, command):
    before = files(toys)
    status, out, _ = command(toys, CONE, "--export", "a/cone.ply", "--masks", "m", "--preview", "p.jpg", "--json")
    found = json.loads(out)
    assert (status, found["method"], found["export"], found["warnings"]) == (0, "treelift", "a/cone.ply", [])
    assert {path.name for path in Path().iterdir()} == {"toys", "a", "m", "p.jpg"}
    assert files(toys) == before
    for view in TOYS.capture("scene0").views:
        assert iou(np.array(PIL.Image.open(f"m/{view.name}.png")) == 255, true_mask(view.name)) > 0.7
    assert np.array(PIL.Image.open("p.jpg")).std() > 10

    cone, truth = read_gaussians(Path("a/cone.ply")), TOYS.point_truth("scene0")
    points = 3 * TOYS.capture("scene0").points.positions[truth.classes == truth.class_names.index(CONE)] + (5, 6, 7)
    assert len(cone) == found["selected"]
    assert np.linalg.norm(np.median(cone.means, axis=0) - np.median(points, axis=0)) < np.ptp(points, axis=0).max() / 5

    assert command(toys, CONE, "--export", "a/cone.ply", "--without", "--masks", "m")[0] == 0
    assert len(read_gaussians(Path("a/cone.ply"))) == found["gaussians"] - found["selected"]


def test_when_nothing_matches_nothing_is_written(toys, command):
    strict = "--set=method.naming.min_score=4"  # The stand-in's random embeddings pass the default by chance.
    outputs = ("--export", "a/z.ply", "--masks", "m", "--preview", "p.jpg")
    status, out, err = command(toys, "zebra", strict, *outputs, "--json")
    assert (status, json.loads(out)["selected"], json.loads(out)["export"]) == (1, 0, None)
    assert 'Nothing in toys matches "zebra"' in err
    assert list(Path().iterdir()) == [toys]


def test_a_second_text_runs_nothing_and_a_change_is_never_missed(toys, trained, monkeypatch):
    write_gaussians(Path("mine.ply"), trained)
    cone = bench.select(toys, CONE, splat="mine.ply").selection
    monkeypatch.setattr("bench.runs.selecting.fitting.carry_out", lambda *_: pytest.fail("ran again"))
    chair = bench.select(toys, "chair", splat="mine.ply").selection
    assert chair.any()
    assert (chair & cone).sum() < 0.05 * cone.sum()

    def runs_again(**options):
        with pytest.raises(pytest.fail.Exception, match="ran again"):
            bench.open_scene(toys, splat="mine.ply", **options)

    runs_again(seed=1)
    runs_again(method="lift")
    runs_again(settings={"method.min_vote": 0.5})
    write_gaussians(Path("mine.ply"), trained[1:])
    runs_again()
    write_gaussians(Path("mine.ply"), trained)
    shutil.copy(toys / "images/frame_00002.png", toys / "images/frame_00001.png")
    runs_again()


def test_it_shares_its_stages_with_a_run_and_opens_the_runs_folder(toys):
    found = bench.select(toys, CONE)
    record = bench.run("treelift", "lerf_ovs", data=".", pictures=False)
    assert all(cost.cached for cost in record.stages.values())
    assert np.array_equal(bench.select(record.folder, CONE).selection, found.selection)
    kept = bench.open_scene(toys, out="kept")
    assert (kept.name, kept.scales, kept.record.folder.parent) == ("toys", ("whole", "part", "subpart"), Path("kept"))
    for options, message in (({"method": "treegs"}, "finished run of 'treelift'"), ({"scene": "toy"}, "Did you mean")):
        with pytest.raises(bench.InputError, match=message):
            bench.open_scene(record.folder, **options)
    with pytest.raises(bench.InputError, match="is overwritten"):
        bench.select(record.folder, CONE, export=record.folder / "scenes/toys/gaussians.ply")
    with pytest.raises(bench.InputError, match="not one of our masks"):
        bench.select(record.folder, CONE, masks=toys / "images")


def test_the_export_keeps_the_users_own_gaussians(toys, trained):
    write_gaussians(Path("mine.ply"), trained)
    found = bench.select(toys, CONE, splat="mine.ply", export="cone.ply")
    exported, expected = read_gaussians(Path("cone.ply")), trained[torch.from_numpy(found.selection)]
    assert finds_the_cone(found)
    assert torch.equal(exported.sh, expected.sh)
    torch.testing.assert_close(vars(exported), vars(expected))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("scene.splat", write_splat),
        ("scene.compressed.ply", write_compressed),
        ("output/1f2e/point_cloud/iteration_30000/point_cloud.ply", write_gaussians),
    ],
)
def test_a_splat_in_the_capture_is_used(toys, trained, name, write):
    write(toys / name, trained)
    write_gaussians(toys / "an export.ply", trained[:50])
    found = bench.select(toys, CONE)
    assert found.scene.record.config["geometry.ply"] == str(toys / name)
    assert finds_the_cone(found)


def test_a_training_folder_leads_to_its_last_checkpoint_and_its_capture(toys, trained):
    write_gaussians(Path("out/point_cloud/iteration_7000/point_cloud.ply"), trained[:10])
    write_gaussians(Path("out/point_cloud/iteration_30000/point_cloud.ply"), trained)
    assert len(bench.open_scene(toys, splat="out").gaussians) == len(trained)
    Path("out/cfg_args").write_text(f"Namespace(sh_degree=3, source_path='{toys.resolve()}', eval=False)")
    assert finds_the_cone(bench.select("out", CONE))
    toys.rename("moved")
    with pytest.raises(bench.InputError, match=r"no longer at .*toys\. Give the capture, with --splat out"):
        bench.open_scene("out")


def test_a_splat_in_another_frame_is_refused_with_a_way_out(toys, trained):
    write_gaussians(toys / "splat.ply", replace(trained, means=trained.means.flip(1)))
    with pytest.raises(bench.InputError, match=r"does not look like.*--set geometry\.ply=$"):
        bench.open_scene(toys)
    assert finds_the_cone(bench.select(toys, CONE, settings={"geometry.ply": ""}))


def test_a_capture_needs_no_points(toys):
    poses = json.loads((toys / "transforms.json").read_text())
    (toys / "transforms.json").write_text(json.dumps(poses | {"ply_file_path": None}))
    found = bench.select(toys, CONE)
    assert finds_the_cone(found)
    assert found.scene.psnr > 22


def test_masks_follow_a_distorted_lens(toys, trained):
    poses = json.loads((toys / "transforms.json").read_text())
    (toys / "transforms.json").write_text(json.dumps(poses | {"k1": 1.5}))
    lens = Lens("OPENCV", poses["w"], poses["h"], (*map(poses.get, ("fl_x", "fl_y", "cx", "cy")), 1.5, 0, 0, 0))
    for path in (toys / "images").iterdir():
        PIL.Image.fromarray(lens.distort(np.array(PIL.Image.open(path)))).save(path)
    write_gaussians(Path("mine.ply"), trained)
    bench.select(toys, CONE, splat="mine.ply", masks="m")
    mask, straight = np.array(PIL.Image.open("m/frame_00005.png")) > 0, true_mask("frame_00005")
    assert iou(mask, lens.distort(straight)) > 0.8 > iou(mask, straight)


def test_masks_lie_over_large_turned_photographs(tmp_path, monkeypatch, command):
    (photos := tmp_path / "photos").mkdir()
    for view in TOYS.capture("scene0").views:
        save_turned(photos / f"{view.name}.JPG", cv2.resize(view.image(), None, fx=3, fy=3), orientation=6)
    monkeypatch.setattr("bench.scene.unposed._MAX_SIDE", 128)
    pose_as_given(monkeypatch, 11)
    assert "would be taken for photographs" in command(photos, CONE, "--preview", photos / "cone.jpg")[2]
    for _ in range(2):
        status, _, err = command(photos, CONE, "--masks", photos / "masks")
        assert status == 0
        assert "warning: 1 of 12 photographs could not be posed, and were left out: frame_00012." in err
    mask = PIL.Image.open(photos / "masks/frame_00003.png")
    assert mask.size == PIL.Image.open(photos / "frame_00003.JPG").size == (288, 384)
    assert iou(np.array(PIL.ImageOps.exif_transpose(mask))[1::3, 1::3] > 0, true_mask("frame_00003")) > 0.8


def test_a_poor_reconstruction_is_warned_of(toys):
    for path in sorted((toys / "images").iterdir())[::8]:
        PIL.ImageOps.invert(PIL.Image.open(path)).point(lambda level: level // 2).save(path)
    (warning,) = bench.open_scene(toys).warnings
    assert "The reconstruction is poor" in warning


def test_a_failed_fit_is_not_kept(toys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bench.methods.treelift.method.TreeLift.fit", lambda *_: 1 / 0)
        with pytest.raises(RuntimeError, match=r"(?s)toys failed with ZeroDivisionError.*Traceback"):
            bench.open_scene(toys, seed=5)
    assert finds_the_cone(bench.select(toys, CONE, seed=5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("toys mug --splat mine.ply --export mine.ply", "is an input"),
        ("toys mug --splat mine.ply --export toys/../link.ply", "is an input"),
        ("toys mug --export toys/points.ply", "nothing in toys is overwritten"),
        ("toys mug --export toys/splat.ply", "taken for the capture's own splat"),
        ("toys mug --export mug.obj", "not a .ply file"),
        ("toys mug --export mine.ply/mug.ply", "Cannot write to mine.ply"),
        ("toys mug --masks toys/images", "not one of our masks"),
        ("toys mug --masks mine.ply", "Cannot write to mine.ply"),
        ("toys mug --out mine.ply", "Cannot write to mine.ply"),
        ("toys mug --without", "Add --export"),
        ("toys ' '", "The text is empty"),
        ("toys/images mug --scale parts", "Did you mean 'part'"),
        ("toys/images mug --set geometry.step=1", "Did you mean 'geometry.steps'"),
        ("toys/images mug --splat mine.ply", "would not be in the frame of mine.ply"),
        ("toys mug --method ptv3", "learns from labelled scans"),
        ("toys mug --splat absent.ply", "The splat absent.ply does not exist"),
        ("mine.ply mug", "alone is not enough"),
        ("absent mug", "absent does not exist"),
        (". mug", "Give one of them: toys"),
    ],
)
def test_bad_input_is_refused_before_any_work(toys, command, monkeypatch, arguments, message):
    Path("mine.ply").write_text("precious")
    Path("link.ply").symlink_to("mine.ply")
    monkeypatch.delattr("bench.runs.selecting.fitting.Fitting.open")
    monkeypatch.delattr("bench.scene.posing.find_poses")
    before = files(".")
    status, out, err = command(*shlex.split(arguments))
    assert (status, out) == (2, "")
    assert message in err
    assert files(".") == before


def test_the_manual_works(toys, trained, command, monkeypatch):
    """On the toys, with their cone for its mug."""
    manual = (Path(__file__).parents[2] / "docs/selecting.md").read_text(encoding="utf-8").replace("red mug", CONE)
    shutil.copytree(toys / "images", "photos")
    toys.rename("capture")
    write_gaussians(Path("trained.ply"), trained)
    pose_as_given(monkeypatch, 12)
    lines = re.findall(r"^bench select (.*)", manual, re.MULTILINE)
    assert [command(*shlex.split(line, comments=True))[0] for line in lines] == [0] * 4
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert len(read_gaussians(Path("both.ply"))) > len(read_gaussians(Path("mug.ply"))) > 100
