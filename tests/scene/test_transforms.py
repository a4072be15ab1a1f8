import json
import math
import re

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from bench.errors import InputError
from bench.scene.lens import Lens
from bench.scene.read import read_capture

INTRINSICS = {"w": 16, "h": 12, "fl_x": 20, "fl_y": 21, "cx": 7, "cy": 5}


def frame(file_path="images/a1.png", pose=None, **more):
    return {"file_path": file_path, "transform_matrix": (np.eye(4) if pose is None else pose).tolist(), **more}


def capture_of(folder, frames, file="transforms.json", **top):
    (folder / "images").mkdir(exist_ok=True)
    for name in ("a1.png", "a2.5.JPG", "a10.jpg"):
        PIL.Image.new("RGB", (16, 12)).save(folder / "images" / name)
    (folder / file).write_text(json.dumps({**top, "frames": frames}), encoding="utf-8-sig")
    return read_capture(folder)


@given(seed=st.integers(0, 2**32), scale=st.sampled_from([1, 0.01]))
def test_cameras_look_down_minus_z_with_y_up(tmp_path_factory, seed, scale):
    random = np.random.default_rng(seed)
    axes, position = Rotation.from_rotvec(random.normal(size=3)).as_matrix(), random.normal(size=3)
    pose = np.vstack([np.column_stack([scale * axes, position]), [0, 0, 0, 1]])
    (view,) = capture_of(tmp_path_factory.mktemp("pose"), [frame(pose=pose)], **INTRINSICS).views
    pixel, depth, _ = view.camera.project(position + axes @ [0.2, 0.4, -2])
    np.testing.assert_allclose([*pixel, depth], [7 + 2, 5 - 4.2, 2])


def test_paths_may_lack_extensions_and_use_backslashes(tmp_path):
    frames = [frame("./images/a10"), frame("images\\a1.png"), frame("images/a2.5")]
    assert [view.name for view in capture_of(tmp_path, frames, **INTRINSICS).views] == ["a1", "a2.5", "a10"]


def test_blender_scenes_give_only_an_angle(tmp_path):
    camera = capture_of(tmp_path, [frame()], "transforms_train.json", camera_angle_x=math.pi / 2).views[0].camera
    assert (camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy) == pytest.approx(
        (16, 12, 8, 8, 8, 6)
    )


def test_a_frames_own_intrinsics_win(tmp_path):
    frames = [frame(fl_x=30, fl_y=31, cx=9, k1=0), frame("images/a10.jpg")]
    own, shared = capture_of(tmp_path, frames, **INTRINSICS, k1=0.1, k2=0.2, k3=0.3, p1=0.01, p2=0.02).views
    assert own.photo.lens.params[:6] == (30, 31, 9, 5, 0, 0.2)
    assert shared.photo.lens == Lens("FULL_OPENCV", 16, 12, (20, 21, 7, 5, 0.1, 0.2, 0.01, 0.02, 0.3, 0, 0, 0))


@pytest.mark.parametrize("flag", [{"camera_model": "OPENCV_FISHEYE"}, {"is_fisheye": True}])
def test_fisheyes(tmp_path, flag):
    (view,) = capture_of(tmp_path, [frame()], **INTRINSICS, **flag, k4=0.4).views
    assert view.photo.lens == Lens("OPENCV_FISHEYE", 16, 12, (20, 21, 7, 5, 0, 0, 0, 0.4))


def test_lost_poses_are_dropped_and_counted(tmp_path):
    lost = [frame("images/gone.png", np.full((4, 4), value)) for value in (-np.inf, np.nan, None)]
    capture = capture_of(tmp_path, [*lost, frame()], **INTRINSICS)
    assert (len(capture.views), capture.dropped_views) == (1, 3)


def test_points_are_taken_as_stored(tmp_path):
    (tmp_path / "p.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
        "end_header\n1 2 3\n"
    )
    swap = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
    capture = capture_of(tmp_path, [frame()], **INTRINSICS, ply_file_path="p.ply", applied_transform=swap)
    assert capture.points.positions.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("frames", "changes", "message"),
    [
        ([], {}, "holds no posed image"),
        ([frame(pose=np.diag([1, 1, -1, 1]))], {}, "mirrors"),
        ([frame(pose=np.diag([1, 2, 1, 1]))], {}, "shears"),
        ([frame(pose=np.eye(4) + np.eye(4, k=-3))], {}, "transposed"),
        ([frame(pose=np.eye(3))], {}, "frames[0].transform_matrix[0]"),
        ([frame(), frame()], {}, "several images named a1"),
        ([frame("images/b.png")], {}, "images are missing"),
        ([frame()], {"w": 10**9}, "its camera is 1000000000x12"),
        ([frame()], {"fl_x": None, "fl_y": None}, "no focal length"),
        ([frame()], {"fl_x": math.nan}, "fl_x"),
        ([frame()], {"k4": 0.1}, "'k4'"),
        ([frame()], {"camera_model": "EQUIRECTANGULAR"}, "camera_model"),
        ([frame()], {"ply_file_path": "gone.ply"}, "gone.ply"),
    ],
)
def test_bad_files_are_refused_with_their_cause(tmp_path, frames, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        capture_of(tmp_path, frames, **INTRINSICS | changes)


def test_truncated_json_is_refused(tmp_path):
    (tmp_path / "transforms.json").write_text('{"frames": [')
    with pytest.raises(InputError, match="truncated or not valid JSON"):
        read_capture(tmp_path)


@pytest.mark.parametrize("scene", ["photos/garden", "photos/bear", "photos/kitchen", "tabletop/breakfast"])
def test_real_points_land_on_pixels_of_their_colour(sample_data, scene):
    capture = read_capture(sample_data / scene)
    view = capture.views[5]
    pixels, _, inside = view.camera.project(capture.points.positions)
    columns, rows = pixels[inside].astype(int).T
    seen, colours = view.image()[rows, columns].astype(int), capture.points.colours[inside]
    by_chance = np.abs(np.random.default_rng(0).permutation(seen) - colours)
    assert np.median(np.abs(seen - colours)) < 0.75 * np.median(by_chance)
