import json

import numpy as np
import pytest

from bench.datasets.s3dis.dataset import S3dis, S3disConfig
from bench.errors import InputError
from tests.datasets import scan_files as files
from tests.datasets.scan_files import image, write

SCENE = "Area_5-office_1"


def s3dis(root, **settings):
    return S3dis(root, S3disConfig(**settings))


@pytest.fixture
def objects(tmp_path):
    folder = tmp_path / "Stanford3dDataset_v1.2" / "Area_5" / "office_1" / "Annotations"
    write(folder / "chair_2.txt", "0 0 0 1 2 3\n")
    write(folder / "chair_10.txt", "3 3 3 4.000000 5.000000 6.000000\r\n1 1 1 7 8 9\r\n\r\n")
    write(folder / "stairs_1.txt", "2 2 2 0 0 0")
    write(folder / "._chair_2.txt", "finder")
    return folder


def add_camera(root, area, room, frame, position):
    name = f"camera_abc_{room}_frame_{frame}_domain_"
    pose = {
        "camera_k_matrix": [[30, 0, 16], [0, 30, 12], [0, 0, 1]],
        "camera_rt_matrix": np.column_stack([np.eye(3), np.negative(position)]).tolist(),
    }
    write(root / "2D-3D-S" / area / "data" / "pose" / f"{name}pose.json", json.dumps(pose))
    write(root / "2D-3D-S" / area / "data" / "rgb" / f"{name}rgb.png", image(frame, "PNG"))


def test_objects_join_in_string_order_and_stairs_are_clutter(tmp_path, objects):
    truth, capture = s3dis(tmp_path).point_truth(SCENE), s3dis(tmp_path).capture(SCENE)
    assert [truth.class_names[index] for index in truth.classes] == ["chair"] * 3 + ["clutter"]
    assert truth.instances.tolist() == [0, 0, 1, 2]
    assert capture.points.positions[:, 0].tolist() == [3, 1, 0, 2]
    assert (capture.views, capture.is_scan) == ((), True)


@pytest.mark.parametrize("line", ["1 2 3 103.0\x100000 185 187", "1 2 3 103 185\x00187", "1 2 3 1\x103 185 187"])
def test_corrupt_lines_keep_their_point(tmp_path, objects, line):
    write(objects / "ceiling_1.txt", f"{line}\n1 2 3 4 5 6\n")
    assert s3dis(tmp_path).capture(SCENE).points.colours[:2].tolist() == [[103, 185, 187], [4, 5, 6]]


@pytest.mark.parametrize("text", ["", "1 2 3 4 5 6\n1 2 3", "1 2 3", "1 2 x 4 5 6", "nan 2 3 4 5 6"])
def test_other_damage_names_the_file(tmp_path, objects, text):
    write(objects / "wall_1.txt", text)
    with pytest.raises(InputError, match=r"wall_1\.txt"):
        s3dis(tmp_path).point_truth(SCENE)


def test_one_area_is_held_out(tmp_path):
    for area in range(1, 6):
        files.write_processed(tmp_path / f"Area_{area}" / "office_1", segment=np.full((8, 1), area, np.int16))
    assert s3dis(tmp_path).scene_names() == [SCENE]
    assert s3dis(tmp_path).point_truth(SCENE).classes.tolist() == [5] * 8
    assert s3dis(tmp_path, split="train", area=6).scene_names() == [f"Area_{area}-office_1" for area in range(1, 6)]
    with pytest.raises(InputError, match="no rooms of Area_6"):
        s3dis(tmp_path, split="train").scene_names()


@pytest.mark.parametrize(("area", "position"), [("area_5a", [1, 2, 1.5]), ("area_5b", [4.22617759, 5.09703582, 1.5])])
def test_cameras_of_both_halves_of_area_5_land_in_the_room(tmp_path, objects, area, position):
    for room, frame in [("office_1", 10), ("office_1", 2), ("office_10", 3)]:
        add_camera(tmp_path, area, room, frame, position)
    views = s3dis(tmp_path).capture(SCENE).views
    assert [view.image()[0, 0, 0] for view in views] == [2, 10]
    np.testing.assert_allclose(views[0].camera.position, [1, 2, 1.5])


def test_cameras_in_another_frame_are_refused(tmp_path, objects):
    add_camera(tmp_path, "area_5a", "office_1", 0, [20, 2, 1])
    with pytest.raises(InputError, match=r"17\.0 m outside"):
        s3dis(tmp_path).capture(SCENE)


def test_aligned_rooms_are_not_paired_with_cameras(tmp_path, objects):
    add_camera(tmp_path, "area_5a", "office_1", 0, [1, 2, 1])
    objects.parents[2].rename(tmp_path / "Stanford3dDataset_v1.2_Aligned_Version")
    with pytest.raises(InputError, match="may be turned"):
        s3dis(tmp_path).capture(SCENE)


def test_without_data_it_says_how_to_apply(tmp_path):
    with pytest.raises(InputError, match="licence agreement"):
        s3dis(tmp_path)
