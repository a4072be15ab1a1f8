import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from plyfile import PlyData, PlyElement

from bench.datasets.lerf_ovs import OFFICIAL_SCENES
from bench.errors import InputError
from bench.runs.data_check import check_data

GOLDEN = Path(__file__).parents[1] / "golden"
TILES = np.random.default_rng(0).integers(0, 256, (6, 14, 3), np.uint8)
WALL = TILES.repeat(8, axis=0).repeat(8, axis=1)


def write_scene(root, name, turned=(), order=range(6), wall=WALL):
    """Six cameras that slide along a tiled wall, one tile at a time, at a distance where a pixel is a unit."""
    scene = root / name
    scene.mkdir(parents=True)
    frames = []
    for view, step in enumerate(order):
        PIL.Image.fromarray(WALL[:, 8 * step : 8 * step + 64]).save(scene / f"f{view}.png")
        pose = np.eye(4) if view in turned else np.diag([1.0, -1, -1, 1])
        pose[:3, 3] = 32 + 8 * view, 24, -50
        frames.append({"file_path": f"f{view}.png", "transform_matrix": pose.tolist()})
    frames.append({"file_path": "lost.png", "transform_matrix": [[None] * 4] * 4})
    (scene / "transforms.json").write_text(json.dumps({"fl_x": 50, "frames": frames, "ply_file_path": "p.ply"}))
    y, x = np.indices(wall.shape[:2]).reshape(2, -1) + 0.5
    vertices = np.rec.fromarrays([x, y, 0 * x, *wall.reshape(-1, 3).T], names="x,y,z,red,green,blue")
    PlyData([PlyElement.describe(vertices, "vertex")]).write(scene / "p.ply")
    write_label(root, name, "f0")


def write_label(root, scene, view, width=64, queries=2):
    objects = [{"category": f"q{n}", "segmentation": [[1, 1], [9, 1], [9, 9]]} for n in range(queries)]
    path = root / "label" / scene / f"{view}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"info": {"width": width, "height": 48}, "objects": objects}))


def check(root, dataset="lerf_ovs", **options):
    return check_data(dataset, **{"data": root, "out": root / ".out"} | options)


def test_it_says_what_a_clean_scene_holds(tmp_path):
    write_scene(tmp_path, "wall")
    write_label(tmp_path, "wall", "f3", queries=3)
    result = check(tmp_path)
    scene = result.scenes["wall"]
    assert (result.ok, result.official, scene.warnings) == (True, False, [])
    assert (scene.views, scene.image_sizes, scene.dropped_poses, scene.points) == (6, [(64, 48)], 1, 48 * 112)
    assert (scene.labelled_frames, scene.queries, scene.pairs) == (2, 3, 5)
    assert scene.agreement == pytest.approx(1)
    assert scene.picture.is_file()


def test_every_problem_is_reported_at_once(tmp_path):
    for name in "abcd":
        write_scene(tmp_path, name)
    (tmp_path / "a/f2.png").unlink()
    (tmp_path / "label/a/f0.json").write_text("{")
    (tmp_path / "label/a/f1.json").write_text("[]")
    write_label(tmp_path, "b", "f1", width=32)
    write_label(tmp_path, "b", "f9")
    shutil.rmtree(tmp_path / "c")
    expected = {"a": ["f2.png", "f0.json", "f1.json"], "b": ["32x48", "'f9'"], "c": ["not a folder"], "d": []}
    for name, scene in check(tmp_path).scenes.items():
        assert all(words in problem for words, problem in zip(expected[name], scene.problems, strict=True))


@pytest.mark.parametrize(
    ("damage", "ok", "words"),
    [
        ({"turned": range(6)}, False, "6 of 6 views have fewer than 20"),
        ({"turned": [4]}, True, "points in view: f4."),
        ({"order": range(5, -1, -1)}, False, "6 of 6 views do not show the colours"),
        ({"wall": np.full_like(WALL, 128)}, True, "of one colour"),
    ],
)
def test_poses_that_do_not_fit_are_noticed(tmp_path, damage, ok, words):
    write_scene(tmp_path, "wall", **damage)
    scene = check(tmp_path).scenes["wall"]
    (finding,) = scene.warnings if ok else scene.problems
    assert words in finding
    assert scene.picture.is_file()


@pytest.mark.parametrize(("queries", "official"), [(52, True), (51, False)])
def test_official_names_are_not_enough_to_be_official(tmp_path, queries, official):
    for name in OFFICIAL_SCENES:
        write_label(tmp_path, name, "f0", queries=queries)
    result = check(tmp_path)
    assert (result.ok, result.official) == (True, official)


def test_scans_without_images_pass_unless_a_listed_one_is_absent(tmp_path):
    data = GOLDEN / "scannet/data"
    result = check(tmp_path, "scannet", data=data)
    assert (result.ok, result.official) == (True, False)
    for name, scene in result.scenes.items():
        assert scene.labelled_vertices == (np.load(data / "val" / name / "segment20.npy") >= 0).sum()
        assert "No posed images" in scene.warnings[0]
    result = check(tmp_path, "scannet", data=data, settings={"data.split": "opengaussian"})
    assert (result.ok, result.official, len(result.scenes)) == (False, False, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"scenes": "wal"}, "Did you mean 'wall'"), ({"settings": {"split": "all"}}, "Did you mean 'data.split'")],
)
def test_bad_arguments_are_errors(tmp_path, options, message):
    write_scene(tmp_path, "wall")
    with pytest.raises(InputError, match=message):
        check(tmp_path, **options)


@pytest.mark.parametrize(("scene", "status"), [("good", 0), ("bad", 1), ("absent", 2)])
def test_the_command_has_three_statuses_and_needs_no_torch(tmp_path, scene, status):
    write_scene(tmp_path, "good")
    write_scene(tmp_path, "bad", turned=range(6))
    code = "import sys; sys.modules['torch'] = None; from bench.cli.main import main; main()"
    arguments = ["data", "check", "--dataset", "lerf_ovs", "--data", ".", "--scene", scene, "--json"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert done.stderr.startswith("error:") if status == 2 else json.loads(done.stdout)["ok"] == (status == 0)


def test_real_photographs_fit_their_points(sample_data, tmp_path):
    (scene,) = check(tmp_path, data=sample_data / "photos", scenes="kitchen").scenes.values()
    assert scene.problems == scene.warnings == []
    assert scene.agreement > 0.7
