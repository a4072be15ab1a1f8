import json
import os
import pickle
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData

from bench.datasets.dataset import HasPointTruth
from bench.datasets.scannet.dataset import HOW_TO_GET, OPENGAUSSIAN_SCENES, ScanNet, ScanNet200, ScanNetConfig
from bench.datasets.scannet.limited import read_labelled_vertices
from bench.datasets.scannet.sens import read_recording
from bench.errors import InputError
from tests.datasets import scan_files as files
from tests.datasets.scan_files import image, rows, walk, write

SCENE = "scene0001_00"
TABLE = "id\traw_category\tnyu40id\n1\twall\t1\n10\toffice chair\t5\n41\tceiling\t22\n2\toffice chair\t7\n"
CLASSES = [0, 0, 4, 4, 4, -1, -1, -1]


def scannet(root, **settings):
    return ScanNet(root, ScanNetConfig(**settings))


@pytest.fixture
def scan(tmp_path):
    """A raw scan without frames. Segment 5 is in two objects, and segment 9 in none."""
    folder = tmp_path / "scans" / SCENE
    files.write_mesh(folder / f"{SCENE}_vh_clean_2.ply")
    files.write_objects(
        folder / f"{SCENE}_vh_clean_2.0.010000.segs.json",
        folder / f"{SCENE}.aggregation.json",
        [70, 70, 5, 3, 3, 8, 8, 9],
        [("wall", [70, 5]), ("office chair", [5, 3]), ("ceiling", [8])],
    )
    write(tmp_path / "scannetv2-labels.combined.tsv", TABLE)
    return folder


def export(scan, layout, poses, numbers):
    flat = scan.parents[1] / "posed_images" / scan.name
    images, pose_folder, depth, intrinsics = {
        "folders": (scan / "color", scan / "pose", scan / "depth", scan / "intrinsic" / "intrinsic_color.txt"),
        "flat": (flat, flat, flat, flat / "intrinsic.txt"),
    }[layout]
    write(intrinsics, rows(files.INTRINSICS))
    write(images / "._0.jpg", "finder")
    for index, (number, pose) in enumerate(zip(numbers, poses, strict=True)):
        write(images / f"{number}.{'JPG' if index == 1 else 'jpg'}", image(5 * index))
        write(depth / f"{number}.png", image(0, "PNG", (4, 3)))
        write(pose_folder / f"{number}.txt", rows(pose))


def add_frames(scan, layout, poses):
    if layout == "sens":
        write(scan / f"{SCENE}.sens", files.sens(poses))
    else:
        export(scan, layout, poses, range(len(poses)))


def test_truth_follows_the_last_object_and_the_first_row_of_the_table(tmp_path, scan):
    dataset = scannet(tmp_path)
    truth = dataset.point_truth(SCENE)
    assert isinstance(dataset, HasPointTruth)
    assert truth.classes.tolist() == CLASSES
    assert truth.instances.tolist() == [0, 0, 1, 1, 1, 2, 2, -1]


def test_scannet200_has_its_own_ids_and_groups(tmp_path, scan):
    truth = ScanNet200(tmp_path, ScanNetConfig()).point_truth(SCENE)
    assert [truth.class_names[index] for index in truth.classes[[0, 2, 5]]] == ["wall", "office chair", "ceiling"]
    assert {name: len(group) for name, group in truth.groups.items()} == {"head": 66, "common": 68, "tail": 66}
    assert (truth.stuff, truth.class_ids[-1], len(truth.things)) == ((0, 2), 1191, 198)


def test_a_scan_without_images_has_points_and_no_views(tmp_path, scan):
    capture = scannet(tmp_path / "scans").capture(SCENE)
    assert capture.is_scan
    assert capture.views == ()
    np.testing.assert_array_equal(capture.points.positions, files.POSITIONS)
    np.testing.assert_array_equal(capture.points.colours, files.COLOURS)


@pytest.mark.parametrize("layout", ["sens", "folders", "flat"])
def test_every_layout_gives_the_same_views(tmp_path, scan, layout):
    poses = walk(12)
    poses[3] = files.LOST
    add_frames(scan, layout, poses)
    capture = scannet(tmp_path).capture(SCENE)
    assert [view.name for view in capture.views] == [str(n) for n in range(12) if n != 3]
    assert capture.dropped_views == 1
    assert len({view.photo.fingerprint() for view in capture.views}) == 11
    for view in capture.views:
        np.testing.assert_allclose(view.camera.world_to_camera @ poses[int(view.name)], np.eye(4), atol=1e-5)
        assert (view.camera.fx, view.camera.fy, view.camera.cx, view.camera.cy) == (30, 31, 16, 12)
        np.testing.assert_allclose(view.image()[0, 0], [5 * int(view.name), 0, 0], atol=3)


@pytest.mark.parametrize("layout", ["sens", "folders"])
@pytest.mark.parametrize(("step", "stride", "kept"), [(0.01, None, 3), (0.2, None, 45), (0.01, 1, 45), (0.2, 10, 5)])
def test_only_video_is_thinned_unasked(tmp_path, scan, layout, step, stride, kept):
    add_frames(scan, layout, walk(45, step))
    assert len(scannet(tmp_path, frame_stride=stride).capture(SCENE).views) == kept


def test_a_slow_export_with_gaps_in_its_numbers_is_left_alone(tmp_path, scan):
    export(scan, "flat", walk(25, 0.01), range(0, 250, 10))
    assert len(scannet(tmp_path).capture(SCENE).views) == 25


def test_images_shrunk_without_their_intrinsics_are_refused(tmp_path, scan):
    export(scan, "folders", walk(1), [0])
    write(scan / "color" / "0.jpg", image(0, size=(16, 12)))
    with pytest.raises(InputError, match=r"0\.jpg is 16x12 pixels"):
        scannet(tmp_path).capture(SCENE)


def test_opengaussians_layout(tmp_path):
    scan, poses = tmp_path / SCENE, walk(3)
    files.write_mesh(scan / "points3d.ply")
    files.write_mesh(scan / f"{SCENE}_vh_clean_2.labels.ply", labels=[1, 1, 5, 5, 5, 22, 22, 0])
    frames = []
    for number, pose in zip([0, 100, 20], poses, strict=True):
        write(scan / "color" / f"{number}.jpg", image(0))
        frames.append({"file_path": f"color/{number}", "transform_matrix": (pose * [1, -1, -1, 1]).tolist()})
    write(scan / "transforms_train.json", json.dumps({"w": 32, "h": 24, "fl_x": 30, "frames": frames}))

    dataset = scannet(tmp_path)
    capture = dataset.capture(SCENE)
    assert dataset.scene_names() == [SCENE]
    assert [view.name for view in capture.views] == ["0", "20", "100"]
    np.testing.assert_allclose(capture.views[1].camera.world_to_camera @ poses[2], np.eye(4), atol=1e-9)
    assert dataset.point_truth(SCENE).classes.tolist() == CLASSES
    assert scannet(tmp_path, split="opengaussian").scene_names() == list(OPENGAUSSIAN_SCENES)

    (scan / "points3d.ply").unlink()  # The labelled mesh's colours would give the truth away.
    with pytest.raises(InputError, match=r"_vh_clean_2\.ply is missing"):
        dataset.capture(SCENE)


def test_processed_folders_are_split_by_their_parents(tmp_path):
    for split, scene in [("train", "scene0000_00"), ("val", SCENE)]:
        files.write_processed(tmp_path / split / scene, segment20=CLASSES, segment200=[199] * 8, instance=range(8))
    assert scannet(tmp_path).scene_names() == [SCENE]
    assert scannet(tmp_path, split="train").scene_names() == ["scene0000_00"]
    assert scannet(tmp_path).point_truth(SCENE).classes.tolist() == CLASSES
    assert ScanNet200(tmp_path, ScanNetConfig()).point_truth(SCENE).classes.tolist() == [199] * 8
    np.testing.assert_array_equal(scannet(tmp_path).capture(SCENE).points.positions, files.POSITIONS)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([39] * 8, "the label 39"), ([0] * 7, "has 8 points"), (np.array([{}] * 8), r"Cannot read .*segment20\.npy")],
)
def test_bad_processed_labels_are_refused(tmp_path, labels, message):
    files.write_processed(tmp_path / "val" / SCENE, segment20=labels)
    with pytest.raises(InputError, match=message):
        scannet(tmp_path).point_truth(SCENE)


def test_lists_and_tables_survive_windows_editors(tmp_path, scan):
    write(tmp_path / "scannetv2_val.txt", f"\ufeff{SCENE} \r\n\r\n")
    write(
        tmp_path / "scannetv2-labels.combined.tsv",
        "\ufeff" + TABLE.replace("5\n", "5.0\n").replace("\n", "\r\n\t\t\r\n"),
    )
    assert scannet(tmp_path).scene_names() == [SCENE]
    assert scannet(tmp_path).point_truth(SCENE).classes.tolist() == CLASSES


def test_a_listed_scan_that_is_absent_is_not_skipped(tmp_path, scan):
    write(tmp_path / "scannetv2_val.txt", f"{SCENE}\nscene0002_00\n")
    assert scannet(tmp_path).scene_names() == [SCENE, "scene0002_00"]
    with pytest.raises(InputError, match="scene0002_00"):
        scannet(tmp_path).point_truth("scene0002_00")


@pytest.mark.parametrize(("text", "message"), [("", "empty"), ("a\na\n", "more than once"), ("../a", "not a scan's")])
def test_bad_lists_are_refused(tmp_path, scan, text, message):
    write(tmp_path / "scannetv2_val.txt", text)
    with pytest.raises(InputError, match=message):
        scannet(tmp_path).scene_names()


def test_training_scans_are_never_taken_for_validation_ones(tmp_path, scan):
    with pytest.raises(InputError, match=r"scannetv2_train\.txt is missing"):
        scannet(tmp_path, split="train").scene_names()
    write(tmp_path / "scannetv2_train.txt", SCENE)
    with pytest.raises(InputError, match=r"scannetv2_val\.txt is missing"):
        scannet(tmp_path).scene_names()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace("ceiling", "roof"), "no raw_category 'ceiling'"),
        (TABLE.replace("\t", ","), "no column raw_category"),
        (TABLE.replace("22", "n/a"), "'n/a' as the nyu40id of 'ceiling'"),
    ],
)
def test_bad_label_tables_are_refused(tmp_path, scan, table, message):
    write(tmp_path / "scannetv2-labels.combined.tsv", table)
    with pytest.raises(InputError, match=message):
        scannet(tmp_path).point_truth(SCENE)


def test_segments_of_another_mesh_are_refused(tmp_path, scan):
    write(scan / f"{SCENE}_vh_clean_2.0.010000.segs.json", '{"segIndices": [3, 5]}')
    with pytest.raises(InputError, match="describes 2 vertices"):
        scannet(tmp_path).point_truth(SCENE)


@pytest.mark.parametrize("folder", [".", "absent"])
def test_without_data_it_says_how_to_apply(tmp_path, folder):
    with pytest.raises(InputError) as error:
        scannet(tmp_path / folder)
    assert HOW_TO_GET in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(files.sens(walk(2))[:-100], "truncated"), (files.sens(walk(2), 2**60), "promises")],
    ids=len,
)
def test_a_damaged_recording_stops_the_capture_but_not_the_truth(tmp_path, scan, content, message):
    write(scan / f"{SCENE}.sens", content)
    assert scannet(tmp_path).point_truth(SCENE).classes.tolist() == CLASSES
    with pytest.raises(InputError, match=message):
        scannet(tmp_path).capture(SCENE)


@given(st.integers(0, 420), st.binary(min_size=1, max_size=8))
def test_any_damage_to_a_recording_is_bad_input_or_harmless(tmp_path_factory, offset, noise):
    content, path = files.sens(walk(2)), tmp_path_factory.getbasetemp() / "damaged.sens"
    write(path, content[:offset] + noise + content[offset + len(noise) :])
    with suppress(InputError):
        assert read_recording(path).photos[0].read().shape == (files.HEIGHT, files.WIDTH, 3)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("container", [list, np.array, torch.tensor, lambda v: torch.tensor([7, *v]).int()[1:]])
def test_data_efficient_splits_change_training_alone(tmp_path, scan, zipped, container):
    write(tmp_path / "tasks" / "scenes" / "5.txt", SCENE)
    (tmp_path / "tasks" / "points").mkdir()
    content = {"scene0000_00": container([4]), SCENE: container([3, 0])}
    torch.save(content, tmp_path / "tasks" / "points" / "points20", _use_new_zipfile_serialization=zipped)
    limits = {"limited_reconstructions": 5, "limited_annotations": 20}
    training = scannet(tmp_path, split="train", **limits)
    assert training.scene_names() == [SCENE]
    assert training.point_truth(SCENE).classes.tolist() == [0, -1, -1, 4, -1, -1, -1, -1]
    assert scannet(tmp_path, **limits).point_truth(SCENE).classes.tolist() == CLASSES


@pytest.mark.parametrize("save", [torch.save, lambda content, path: path.write_bytes(pickle.dumps(content))])
def test_a_pickle_cannot_run_code(tmp_path, save):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    save({SCENE: MakesFolder()}, tmp_path / "points20")
    with pytest.raises(InputError, match="mkdir"):
        read_labelled_vertices(tmp_path / "points20")
    assert not (tmp_path / "made").exists()


def test_the_loaders_import_nothing_slow():
    modules = ", ".join(f"bench.datasets.{name}.dataset" for name in ("scannet", "scannetpp", "s3dis"))
    code = f"import sys, {modules}; print({{'torch', 'pycolmap'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_sample_rooms_agree_with_their_labelled_meshes_and_their_photographs(sample_data):
    dataset = scannet(sample_data / "rooms")
    assert len(dataset.scene_names()) == 4
    for scene in dataset.scene_names():
        truth, capture = dataset.point_truth(scene), dataset.capture(scene)
        mesh = sample_data / "rooms" / "scans" / scene / f"{scene}_vh_clean_2.labels.ply"
        ids = PlyData.read(mesh, known_list_len={"face": {"vertex_indices": 3}})["vertex"]["label"]
        listed = np.where(np.isin(ids, truth.class_ids), ids, 0)
        np.testing.assert_array_equal(np.array([*truth.class_ids, 0])[truth.classes], listed)

        assert len(capture.views) + capture.dropped_views == 56
        errors = []
        for view in capture.views[::8]:
            pixels, _, inside = view.camera.project(capture.points.positions)
            x, y = pixels[inside].astype(int).T
            errors.append(np.abs(view.image()[y, x].astype(int) - capture.points.colours[inside]))
        assert np.median(np.concatenate(errors)) < 10
