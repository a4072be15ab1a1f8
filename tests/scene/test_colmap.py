import re

import numpy as np
import PIL.Image
import pycolmap
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import InputError
from bench.scene.colmap_files import load_model
from bench.scene.read import read_capture

MODEL = {
    "cameras.txt": "# Number of cameras: 2\n1 PINHOLE 16 12 20 21 8 6\n7 SIMPLE_RADIAL 16 12 20 8 6 0.1\n",
    "images.txt": (
        "# Number of images: 3, mean observations per image: 1\n"
        "1 1 0 0 0 0 0 4 1 img10.png\n8 6 5 3.5 2.5 -1\n"
        "2 0.7071067811865476 0 0.7071067811865476 0 1 2 3 7 img2.PNG\n9 7 5\n"
        "3 1 0 0 0 0 0 5 1 left/img1.png\n\n"
    ),
    "points3D.txt": "# Number of points: 2, mean track length: 1\n9 1 2 3 10 20 30 -1\n5 0 0 0 255 0 0 0.5 1 0 2 0\n",
}
NAMES = ("img10.png", "img2.PNG", "left/img1.png")


def write_capture(folder, kind="txt", sparse="sparse/0", edit=lambda text: text, names=NAMES):
    model = folder / sparse
    model.mkdir(parents=True)
    for name, text in MODEL.items():
        (model / name).write_bytes(edit(text).encode())
    if kind == "bin":
        pycolmap.Reconstruction(model).write_binary(model)
        for name in MODEL:
            (model / name).unlink()
    for name in names:
        (folder / "images" / name).parent.mkdir(exist_ok=True)
        PIL.Image.new("RGB", (16, 12)).save(folder / "images" / name)
    return folder


@pytest.mark.parametrize("kind", ["txt", "bin"])
@pytest.mark.parametrize("sparse", ["sparse", "sparse/0"])
def test_reads_cameras_and_points(tmp_path, kind, sparse):
    capture = read_capture(write_capture(tmp_path / "desk", kind, sparse))
    assert capture.name == "desk"
    assert [view.name for view in capture.views] == ["img2", "img10", "left/img1"]
    turned, straight, _ = capture.views
    np.testing.assert_allclose(
        turned.camera.world_to_camera[:3], [[0, 0, 1, 1], [0, 1, 0, 2], [-1, 0, 0, 3]], atol=1e-9
    )
    np.testing.assert_allclose(straight.camera.project(np.array([1.0, 1, 0]))[0], [13, 11.25])
    assert turned.photo.lens.params == (20, 8, 6, 0.1)
    assert straight.photo.lens is None
    assert capture.points.positions.tolist() == [[0, 0, 0], [1, 2, 3]]
    assert capture.points.colours.tolist() == [[255, 0, 0], [10, 20, 30]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: text.replace("\n8 6 5 3.5 2.5 -1", "").rstrip(),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("left/", "left\\"),
    ],
    ids=["windows", "blank lines", "no keypoint lines", "tabs", "backslashes"],
)
def test_untidy_text_reads_like_tidy_text(tmp_path, edit):
    untidy, tidy = write_capture(tmp_path / "untidy", edit=edit), write_capture(tmp_path / "tidy")
    assert read_capture(untidy).fingerprint() == read_capture(tidy).fingerprint()


def test_rounded_quaternions_give_exact_rotations(tmp_path):
    capture = read_capture(write_capture(tmp_path, edit=lambda text: text.replace("0.7071067811865476", "0.71")))
    np.testing.assert_allclose(capture.views[0].camera.position, [3, -2, -1])


def test_names_keep_spaces_accents_and_dots(tmp_path):
    name = "café 50%20 v1.2"
    write_capture(tmp_path, edit=lambda text: text.replace("img10", name), names=(f"{name}.png", *NAMES[1:]))
    assert read_capture(tmp_path).views[0].name == name


@pytest.mark.parametrize("kind", ["txt", "bin"])
def test_points_are_optional_and_may_come_as_ply(tmp_path, kind):
    model = write_capture(tmp_path, kind) / "sparse/0"
    (model / f"points3D.{kind}").unlink()
    assert len(read_capture(tmp_path).points) == 0
    (model / "points3D.ply").write_text(
        "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
        "end_header\n1 2 3\n"
    )
    assert read_capture(tmp_path).points.positions.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
def test_a_binary_file_cut_anywhere_or_miscounted_is_refused(tmp_path, name):
    path = write_capture(tmp_path, "bin") / "sparse/0" / name
    whole = path.read_bytes()
    miscounted = [count.to_bytes(8, "little") + whole[8:] for count in (1, 2**62)]
    for damaged in [*(whole[:size] for size in range(len(whole))), *miscounted]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"{name} is truncated or damaged"):
            read_capture(tmp_path)


@given(name=st.sampled_from(["cameras.bin", "images.bin", "points3D.bin"]), seed=st.integers(0, 2**32))
def test_damaged_bytes_give_a_whole_capture_or_a_message(tmp_path_factory, name, seed):
    folder = write_capture(tmp_path_factory.mktemp("damaged"), "bin")
    data = np.fromfile(folder / "sparse/0" / name, np.uint8)
    random = np.random.default_rng(seed)
    data[random.integers(len(data), size=2)] = random.integers(256, size=2)
    data.tofile(folder / "sparse/0" / name)
    try:
        capture = read_capture(folder)
    except InputError:
        return
    assert (len(capture.views), len(capture.points)) == (3, 2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 1 0 0 0 0 0 5 1 left/img1.png\n", "", "holds 2 records, but its header says '# Number of images: 3'"),
        ("0 5 1 left/img1.png\n", "0", "line 6 should be 'IMAGE_ID"),
        ("0 255 0 0 0.5 1 0 2 0", "0 25", "line 3 should be 'POINT3D_ID"),
        ("20 21 8 6", "20 21 8", "PINHOLE with 3 parameters"),
        (MODEL["cameras.txt"], "", "lists no camera"),
        ("PINHOLE", "PINHOL", "no known camera model"),
        ("20 21 8 6", "0 21 8 6", "impossible parameters"),
        ("5 1 left", "5 4 left", "do not belong together"),
        ("1 1 0 0 0 0 0 4", "1 0 0 0 0 0 0 4", "pose of img10.png"),
        ("img10.png", "img2.png", "several images named img2"),
        ("img10.png", "img11.png", "1 of 3 images are missing"),
        ("PINHOLE 16 12", "PINHOLE 32 24", "16x12 pixels, but its camera is 32x24"),
    ],
)
def test_bad_models_are_refused_with_their_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_capture(write_capture(tmp_path, edit=lambda text: text.replace(old, new)))


def test_a_folder_without_poses_says_what_a_capture_is(tmp_path):
    with pytest.raises(InputError, match=r"holds no camera poses.*transforms.json.*sparse/0"):
        read_capture(tmp_path)


def test_rigs_keep_the_pose_of_every_image(tmp_path):
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_cameras_per_rig=3, num_frames_per_rig=2, num_points3D=9)
    original = pycolmap.synthesize_dataset(options)
    original.write_binary(tmp_path)
    loaded = load_model(tmp_path / "cameras.bin")
    for key, image in original.images.items():
        np.testing.assert_allclose(loaded.images[key].cam_from_world().matrix(), image.cam_from_world().matrix())


@pytest.mark.parametrize(
    "cameras",
    [
        "formats/colmap-opencv/cameras.bin",
        "formats/colmap-text-no-points/cameras.txt",
        "photos/kitchen/sparse/cameras.bin",
    ],
)
def test_real_models_load_as_pycolmap_loads_them(sample_data, cameras):
    def content(model):
        poses = {
            i.name: (i.cam_from_world().matrix().tolist(), i.camera.params.tolist()) for i in model.images.values()
        }
        return poses, {key: (*point.xyz, *point.color) for key, point in model.points3D.items()}

    path = sample_data / cameras
    assert content(load_model(path)) == content(pycolmap.Reconstruction(path.parent))
