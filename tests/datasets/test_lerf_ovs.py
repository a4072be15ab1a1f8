import json
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from bench.datasets.dataset import HasLabelledFrames
from bench.datasets.lerf_ovs import OFFICIAL_SCENES, LerfOvs, LerfOvsConfig
from bench.errors import InputError

GOLDEN = Path(__file__).parents[1] / "golden" / "lerf_ovs"


def square(category="mug", x=1, **more):
    return {"category": category, "segmentation": [[x, 1], [x + 3.9, 1], [x + 3.9, 4.9], [x, 4.9]], **more}


def write_labels(root, objects, name="f2.json", width=16):
    path = root / "label/desk" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    labels = {"info": {"name": "other.jpg", "width": width, "height": 12}, "objects": objects}
    path.write_text(json.dumps(labels, ensure_ascii=False), encoding="utf-8-sig")


@pytest.fixture
def root(tmp_path):
    scene = tmp_path / "lerf_ovs/desk"
    (scene / "distorted/sparse").mkdir(parents=True)
    PIL.Image.new("RGB", (16, 12)).save(scene / "f2.png")
    frames = [{"file_path": "f2.png", "transform_matrix": np.eye(4).tolist()}]
    (scene / "transforms.json").write_text(json.dumps({"fl_x": 20, "frames": frames}))
    return scene.parent


def test_masks_equal_langsplats():
    dataset = LerfOvs(GOLDEN / "data")
    assert isinstance(dataset, HasLabelledFrames)
    masks = {
        f"without_jpeg/{scene}/{frame.view}/{query}": mask
        for scene in dataset.scene_names()
        for frame in dataset.labelled_frames(scene)
        for query, mask in frame.masks.items()
    }
    with np.load(GOLDEN / "truth_masks.npz") as truth:
        assert set(masks) == {key for key in truth if key.startswith("without_jpeg/")}
        for key, mask in masks.items():
            np.testing.assert_array_equal(mask, truth[key], strict=True)


def test_polygons_of_one_query_unite_and_keep_their_boxes(root):
    write_labels(root, [square(bbox=[0, 1, 5, 5]), square(" mug\xa0", x=2, note=""), square("poignée", note="Part ")])
    (frame,) = LerfOvs(root).labelled_frames("desk")
    assert frame.masks["mug"].sum() == frame.masks["mug"][1:5, 1:6].sum() == 20
    assert frame.kinds == {"poignée": "part"}
    assert frame.boxes["mug"].tolist() == [[0, 1, 5, 5], [2, 1, 5.9, 4.9]]


def test_an_accent_saved_apart_from_its_letter_makes_no_other_query(root):
    write_labels(root, [square("poign\u00e9e"), square("poigne\u0301e", x=2)])
    (frame,) = LerfOvs(root).labelled_frames("desk")
    assert {query: mask.sum() for query, mask in frame.masks.items()} == {"poign\u00e9e": 20}


def test_frames_come_in_natural_order_and_stray_files_are_ignored(root):
    for name in ("f10.json", "f2.JSON", "._f2.json"):
        write_labels(root, [square()], name)
    for folder in ("label/.ipynb_checkpoints", "label/desk/gt", "notes"):
        (root / folder).mkdir()
    dataset = LerfOvs(root)
    assert dataset.scene_names() == ["desk"]
    assert [frame.view for frame in dataset.labelled_frames("desk")] == ["f2", "f10"]


def test_a_scene_needs_no_labels(root):
    dataset = LerfOvs(root)
    assert dataset.labelled_frames("desk") == []
    assert dataset.folder("desk") == root / "desk"
    assert [view.name for view in dataset.capture("desk").views] == ["f2"]
    with pytest.raises(InputError, match="Did you mean 'desk'"):
        dataset.labelled_frames("dsek")


@pytest.mark.parametrize(
    ("objects", "options", "message"),
    [
        ([square()], {"name": "f3.json"}, "labels 'f3', which is not among the posed views"),
        ([square()], {"width": 32}, "labels 32x12 pixels, but its image is 16x12"),
        ([square()], {"width": 10**9}, "info.width"),
        ([square(x=40)], {}, "lies outside"),
        ([square(x=float("nan"))], {}, "objects[0].segmentation[0][0]"),
        ([square(" ")], {}, "objects[0].category"),
        ([square(segmentation=[[1, 1, 4, 1, 4, 4]])], {}, "objects[0].segmentation[0]"),
        ([square(note="whole"), square(note="part")], {}, "as whole and as part"),
    ],
)
def test_bad_labels_are_refused_before_any_work(root, objects, options, message):
    write_labels(root, objects, **options)
    with pytest.raises(InputError, match=re.escape(message)):
        LerfOvs(root).capture("desk")


@pytest.mark.parametrize("name", ["", "absent"])
def test_without_data_it_says_where_to_get_it_and_put_it(tmp_path, name):
    root = re.escape(str(tmp_path / name))
    with pytest.raises(
        InputError, match=rf"(?s)bench data get lerf_ovs.*drive\.google\.com.*{root}/\n.*label/figurines"
    ):
        LerfOvs(tmp_path / name)


@pytest.mark.parametrize(("given", "rest"), [("lerf_ovs/desk", " --scene desk."), ("lerf_ovs/label", "."), ("", ".")])
def test_a_near_miss_says_which_folder_to_pass(root, given, rest):
    write_labels(root, [square()])
    with pytest.raises(InputError, match=re.escape(f"--data {root}{rest}")):
        LerfOvs(root.parent / given)


def test_the_official_split_is_all_four_scenes_or_an_error(root):
    (root / "label/ramen").mkdir(parents=True)
    dataset = LerfOvs(root, LerfOvsConfig(split="official"))
    assert dataset.scene_names() == list(OFFICIAL_SCENES)
    assert dataset.labelled_frames("ramen") == []
    with pytest.raises(InputError, match="lacks the official scene 'teatime'"):
        dataset.labelled_frames("teatime")


def test_real_photographs(sample_data):
    dataset = LerfOvs(sample_data / "photos")
    pairs = {
        scene: sum(len(frame.masks) for frame in dataset.labelled_frames(scene)) for scene in dataset.scene_names()
    }
    assert pairs == {"bear": 0, "garden": 26, "kitchen": 27}
    assert len(dataset.capture("kitchen").views) == 25
