import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets.scannetpp.dataset import ScanNetPP, ScanNetPPConfig
from bench.datasets.scannetpp.labels import label_vertices
from bench.datasets.scans.annotations import AnnotatedObject
from bench.errors import InputError
from tests.datasets import scan_files as files
from tests.datasets.scan_files import image, write

SCENE = "0a1b2c3d4e"


def scannetpp(root, **settings):
    return ScanNetPP(root, ScanNetPPConfig(**settings))


@pytest.fixture
def scan(tmp_path):
    metadata, scans = tmp_path / "metadata" / "semantic_benchmark", tmp_path / "data" / SCENE / "scans"
    write(tmp_path / "splits" / "nvs_sem_val.txt", SCENE)
    write(metadata / "top100.txt", "wall\ntable\nbook\nlight switch\n")
    write(metadata / "top100_instance.txt", "table\nbook\nlight switch\n")
    write(
        metadata / "map_benchmark.csv",
        "class,semantic_map_to,instance_map_to\nwall,,\ntable,,\nbooks,book,None\nlight switch,None,\ncat,,\n",
    )
    files.write_mesh(scans / "mesh_aligned_0.05.ply")
    objects = [("cat", [0, 1]), ("table", [1, 2, 3]), ("books", [3]), ("wall", [4, 5]), ("light switch", [5, 6])]
    files.write_objects(scans / "segments.json", scans / "segments_anno.json", list(range(8)), objects)
    write(scans / "mesh_aligned_0.05_mask.txt", "2\n7\n")
    return scans.parent


def test_truth_has_every_label_and_that_of_the_smallest_object(tmp_path, scan):
    assert scannetpp(tmp_path).scene_names() == [SCENE]
    truth = scannetpp(tmp_path).point_truth(SCENE)
    assert truth.classes.tolist() == [-1, 1, 1, 2, 0, 0, -1, -1]
    assert truth.instances.tolist() == [-1, 1, 1, 2, 3, 3, -1, -1]
    assert truth.all_classes[2:4].tolist() == [[1, -1, -1], [1, 2, -1]]
    assert (truth.masked.tolist(), truth.things) == ([2, 7], (1, 2, 3))


@given(st.lists(st.tuples(st.sampled_from("abcx"), st.sets(st.integers(0, 3))), max_size=9))
def test_the_multi_label_rule_agrees_with_a_loop_over_vertices(drawn):
    classes, slots = {"a": 0, "b": 1, "c": 2}, [[] for _ in range(4)]
    for index, (label, members) in enumerate(drawn):
        accepting = [vertex for vertex in members if label in classes and len(slots[vertex]) < 3]
        for vertex in accepting:
            slots[vertex].append((len(accepting), index, classes[label]))
    ours = label_vertices(4, [AnnotatedObject(label, np.array(list(m), int)) for label, m in drawn], classes)
    for vertex, held in enumerate(slots):
        assert ours.all_classes[vertex].tolist() == ([label for *_, label in held] + [-1] * 3)[:3]
        assert (ours.instances[vertex], ours.classes[vertex]) == min(held, default=(0, -1, -1))[1:]


def test_the_mask_may_be_empty_but_not_out_of_range(tmp_path, scan):
    write(scan / "scans" / "mesh_aligned_0.05_mask.txt", "")
    assert scannetpp(tmp_path).point_truth(SCENE).masked.size == 0
    write(scan / "scans" / "mesh_aligned_0.05_mask.txt", "8")
    with pytest.raises(InputError, match="has 8 vertices"):
        scannetpp(tmp_path).point_truth(SCENE)


@pytest.mark.parametrize(
    ("camera", "folder", "model"), [("dslr", "resized_images", "OPENCV_FISHEYE"), ("iphone", "rgb", "OPENCV")]
)
def test_each_camera_is_posed_by_its_colmap_model(tmp_path, scan, camera, folder, model):
    numbers = [100, 20, 3]
    write(scan / camera / "colmap" / "cameras.txt", f"1 {model} 32 24 30 31 16 12 0.01 0 0 0\n")
    write(scan / camera / "colmap" / "images.txt", "".join(f"{n} 0 0 0 1 {n} 0 1 1 f{n}.JPG\n\n" for n in numbers))
    for number in numbers:
        write(scan / camera / folder / f"f{number}.JPG", image(number))
    capture = scannetpp(tmp_path, camera=camera, frame_stride=2).capture(SCENE)
    assert capture.is_scan
    assert [view.name for view in capture.views] == ["f3", "f100"]
    assert capture.views[1].photo.lens.model == model
    np.testing.assert_allclose(capture.views[1].camera.position, [100, 0, -1])
    np.testing.assert_allclose(capture.views[1].image()[12, 16], [100, 0, 0], atol=3)
    np.testing.assert_array_equal(capture.points.positions, files.POSITIONS)


def test_a_video_is_not_mistaken_for_no_images(tmp_path, scan):
    write(scan / "iphone" / "rgb.mkv", "video")
    assert scannetpp(tmp_path).capture(SCENE).views == ()
    with pytest.raises(InputError, match="not been extracted"):
        scannetpp(tmp_path, camera="iphone").capture(SCENE)


def test_processed_folders_use_the_built_in_classes(tmp_path):
    labels = np.tile(np.array([99, 3, -1], np.int16), (8, 1))
    files.write_processed(tmp_path / "val" / SCENE, segment=labels, instance=labels + 1)
    truth = scannetpp(tmp_path).point_truth(SCENE)
    assert (truth.class_names[truth.classes[0]], truth.instances[0], len(truth.things)) == ("marker", 100, 84)
    assert truth.masked is None
    np.testing.assert_array_equal(truth.all_classes, labels)


def test_without_data_it_says_how_to_apply(tmp_path):
    with pytest.raises(InputError, match="apply at"):
        scannetpp(tmp_path)
