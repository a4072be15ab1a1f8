import json
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import PIL.Image
import pytest
from typer.testing import CliRunner

import bench
from bench.cli.main import app
from bench.datasets.scannet.classes import NYU40_CLASSES, two_hundred_classes
from bench.errors import InputError
from bench.metrics.semantic import restricted
from bench.protocols.files.opengaussian import write_opacity_logits
from tests.datasets.scan_files import write, write_processed
from tests.protocols.scans import GOLDEN, SCANNET, SCENES, expected, true_classes, write_golden_scannetpp

LERF = GOLDEN / "lerf_ovs"
FIRST = SCENES[0]


@pytest.fixture
def command(tmp_path):
    def invoke(dataset, data, predictions, protocol, *more):
        options = {"dataset": dataset, "data": data, "predictions": predictions, "protocol": protocol}
        words = [f"--{key}={value}" for key, value in (options | {"out": tmp_path / "runs"}).items()]
        result = CliRunner().invoke(app, ["score", *words, *more], catch_exceptions=False)
        assert result.exit_code == 0
        return json.loads(result.stdout) if "--json" in more else result.stdout

    return invoke


@pytest.fixture
def score(tmp_path):
    def call(predictions, protocol, dataset="scannet", data=SCANNET, **more):
        return bench.score(
            dataset, data=data, predictions=predictions, protocol=protocol, out=tmp_path / "runs", **more
        )

    return call


@pytest.fixture
def semantic(tmp_path):
    return shutil.copytree(GOLDEN / "scannet" / "semantic", tmp_path / "semantic")


@pytest.fixture
def instance(tmp_path):
    return shutil.copytree(GOLDEN / "scannet" / "instance", tmp_path / "instance")


@pytest.fixture
def masks(tmp_path):
    return shutil.copytree(LERF / "predictions", tmp_path / "masks")


def assert_matches(found, wanted, tolerance=1e-9):
    numbers = {key: value for key, value in wanted.items() if not isinstance(value, dict | list)}
    assert {key: found[key] for key in numbers} == pytest.approx(numbers, abs=tolerance)


def replace_line(path, number, line):
    lines = path.read_text().splitlines()
    lines[number] = line
    path.write_text("\n".join(lines))


@pytest.mark.parametrize("protocol", ["pointcept", "scannet-official", "scannet-instance"])
def test_pooled_scannet_scores_are_upstreams(command, protocol):
    folder = GOLDEN / "scannet" / ("instance" if "instance" in protocol else "semantic")
    record, wanted = command("scannet", SCANNET, folder, protocol, "--json"), expected("scannet")[protocol]
    assert_matches(record["metrics"], wanted)
    assert [row["class"] for row in record["rows"]] == list(wanted["per_class"])
    for row in record["rows"]:
        assert_matches(row, wanted["per_class"][row["class"]])
    assert bench.load_record(record["folder"]).metrics == record["metrics"]


@pytest.mark.parametrize("protocol", ["opengaussian-19", "opengaussian-15", "opengaussian-10"])
def test_opengaussian_scores_are_upstreams(command, protocol):
    record = command("scannet", SCANNET, GOLDEN / "scannet" / "semantic", protocol, "--json")
    wanted = expected("scannet")[protocol]
    assert_matches(record["metrics"], wanted, 1e-6)
    assert [row["class"] for row in record["rows"]] == [NYU40_CLASSES[id_] for id_ in wanted["class_ids"]]
    for scene in SCENES:
        assert_matches(record["scenes"][scene], wanted["per_scene"][scene], 1e-6)


def test_scannetpp_scores_are_upstreams(command, tmp_path):
    write_golden_scannetpp(tmp_path)
    record = command("scannetpp", tmp_path / "data", tmp_path / "predictions", "scannetpp-official", "--json")
    for top, suffix in (("top1", ""), ("top3", "_top3")):
        wanted = expected("scannetpp")[top]
        assert record["metrics"][f"miou{suffix}"] == pytest.approx(wanted["miou"], abs=1e-9)
        assert [row[f"iou{suffix}"] for row in record["rows"]] == pytest.approx(wanted["per_class_iou"], abs=1e-9)


@pytest.mark.parametrize("flat", [False, True])
def test_mask_scores_are_upstreams(command, masks, flat):
    for path in list(masks.glob("*/*/*.png")) * flat:
        path.rename(path.parents[1] / f"{path.parent.name}_{path.name}")
    record = command("lerf_ovs", LERF / "data", masks, "lerf-3d", "--json")
    for wanted in expected("lerf_ovs").values():
        assert_matches(record["metrics"], wanted["overall"])
        for scene, details in record["details"].items():
            assert_matches(record["scenes"][scene], wanted["per_scene"][scene])
            pairs = {(f, q): iou for f, ious in wanted["per_pair"][scene].items() for q, iou in ious.items()}
            assert {(row["frame"], row["query"]): row["iou"] for row in details["rows"]} == pytest.approx(pairs)
    assert sum(details["facts"]["missing_masks"] for details in record["details"].values()) == 1


def test_the_table_shows_classes_missing_masks_and_a_partial_split(command, score, semantic):
    text = command("scannet", SCANNET, semantic, "pointcept", "--scene", FIRST, "--name", "mine")
    assert all(part in text for part in ("mine on scannet", "bookshelf", "overall (1 of 312)", "Left out: scene9001"))
    assert "Missing masks, which score 0: 1" in command("lerf_ovs", LERF / "data", LERF / "predictions", "lerf-3d")
    assert "not scored: 1" in command("scannet", SCANNET, GOLDEN / "scannet" / "instance", "scannet-instance")
    assert score(semantic, "pointcept").official_scenes == 312


def test_scoring_imports_no_torch(tmp_path):
    cases = [
        ("scannet", str(SCANNET), str(GOLDEN / "scannet" / "instance"), "scannet-instance"),
        ("scannet", str(SCANNET), str(GOLDEN / "scannet" / "semantic"), "opengaussian-19"),
        ("lerf_ovs", str(LERF / "data"), str(LERF / "predictions"), "lerf-2d"),
    ]
    program = (
        "import sys; from bench.cli.main import app\n"
        f"for d, data, folder, p in {cases}:\n"
        "    app(['score', '--dataset', d, '--data', data, '--predictions', folder, '--protocol', p],"
        " standalone_mode=False)\n"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)
    assert len(list((tmp_path / "runs").iterdir())) == len(cases)


def test_pointcepts_arrays_score_as_the_submission_does(score, semantic):
    wanted = score(semantic, "pointcept").metrics
    for scene in SCENES:
        np.save(semantic / f"{scene}_pred.npy", restricted(np.loadtxt(semantic / f"{scene}.txt"), list(NYU40_CLASSES)))
    with pytest.raises(InputError, match="Keep only one"):
        score(semantic, "pointcept")
    for path in semantic.glob("*.txt"):
        path.unlink()
    assert score(semantic, "pointcept").metrics == wanted
    for bad, cause in (([1, 2], "covers 2 points"), ([20] * 6070, "index 20"), ([0.5] * 6070, "0.5"), ([{}], "object")):
        np.save(semantic / f"{FIRST}_pred.npy", np.array(bad))
        with pytest.raises(InputError, match=f"{FIRST}_pred.npy.*{cause}"):
            score(semantic, "pointcept")


def test_scannet200_has_head_common_and_tail(score, tmp_path):
    benchmark = two_hundred_classes()
    head, common, tail = (benchmark.groups[name][-1] for name in ("head", "common", "tail"))
    write_processed(tmp_path / "data" / "val" / "a", segment200=np.repeat([head, common, tail, -1], 2))
    write(tmp_path / "a.txt", "\n".join(str(benchmark.ids[c]) for c in [head] * 3 + [common] + [head] * 4))
    record = score(tmp_path, "scannet200-official", "scannet200", tmp_path / "data")
    assert {name: group["miou"] for name, group in record.groups.items()} == {"head": 0.4, "common": 0.5, "tail": 0}
    assert score(tmp_path, "pointcept", "scannet200", tmp_path / "data").metrics["miou"] == pytest.approx(0.9 / 200)
    with pytest.raises(InputError, match=r"'scannet200' lacks.*scannet200-official"):
        score(tmp_path, "scannet-official", "scannet200", tmp_path / "data")


def test_s3dis_scores_area_5_and_refuses_other_protocols(score, tmp_path):
    for area in (4, 5):
        write_processed(tmp_path / "data" / f"Area_{area}" / "office_1", segment=np.arange(8))
    np.save(tmp_path / "Area_5-office_1_pred.npy", np.arange(8))
    on_s3dis = {"dataset": "s3dis", "data": tmp_path / "data"}
    assert score(tmp_path, "s3dis-area5", **on_s3dis).metrics == pytest.approx(
        {"miou": 8 / 13, "macc": 8 / 13, "oa": 1}
    )
    with pytest.raises(InputError, match="Area_4-office_1 is not in it"):
        score(tmp_path, "s3dis-area5", settings={"data.area": "4"}, **on_s3dis)
    with pytest.raises(InputError, match="'s3dis' lacks"):
        score(tmp_path, "opengaussian-19", **on_s3dis)


@pytest.mark.parametrize("protocol", ["scannetpp-official", "scannetpp-instance"])
def test_pointcepts_scannetpp_folders_cannot_give_the_official_score(score, tmp_path, protocol):
    write_processed(tmp_path / "val" / "a", segment=np.zeros((8, 3), int), instance=np.zeros((8, 3), int))
    with pytest.raises(InputError, match=r"mesh_aligned_0\.05_mask\.txt"):
        score(tmp_path, protocol, "scannetpp", tmp_path)


def test_clusters_are_labelled_by_opengaussians_rules(score, tmp_path):
    truth, names = true_classes(FIRST), list(NYU40_CLASSES.values())
    lengths = np.arange(1, 21)[:, None]
    features = dict(zip((name.replace(" ", "") for name in names), (lengths * np.eye(20)).tolist(), strict=True))
    write(tmp_path / "text.json", json.dumps(features))
    # Floors were seen once, and so become walls. Unassigned points (index 20) fall into the last cluster.
    views, language = np.where(np.arange(20) == 1, 1, 2), np.eye(20) + 0.5
    language[19] = np.eye(20)[4]
    clusters = np.where((truth < 0) | (truth == 4), 20, truth)
    (tmp_path / "og" / FIRST).mkdir(parents=True)
    np.savez(tmp_path / "og" / FIRST / "cluster_lang.npz", leaf_feat=language, occu_count=views, leaf_ind=clusters)
    for folder in (tmp_path / "og", tmp_path / "og" / FIRST):
        record = score(folder, "opengaussian-19", scenes=FIRST, text_features=tmp_path / "text.json")
        ious = {row["class"]: row["iou"] for row in record.rows if row["iou"] not in (None, 1)}
        assert ious == {"wall": pytest.approx((truth == 0).sum() / np.isin(truth, (0, 1)).sum()), "floor": 0}
    with pytest.raises(InputError, match=r"--text-features"):
        score(folder, "opengaussian-19", scenes=FIRST, settings={"embeddings.model": str(tmp_path / "absent")})


def test_the_opacity_filter_hides_faint_points_but_not_their_scene(score, semantic):
    with pytest.raises(InputError, match=r"point_cloud\.ply"):
        score(semantic, "opengaussian-19-opacity")
    is_right = restricted(np.loadtxt(semantic / f"{FIRST}.txt"), list(NYU40_CLASSES)) == true_classes(FIRST)
    for iteration, logits in ((7000, np.zeros(len(is_right))), (30000, np.where(is_right, -2.19, -2.2))):
        write_opacity_logits(semantic / FIRST / "point_cloud", f"iteration_{iteration}", logits)
    write_opacity_logits(semantic, SCENES[1], np.full(len(true_classes(SCENES[1])), -9.0))
    assert score(semantic, "opengaussian-19-opacity", scenes=SCENES[:2]).metrics == {"miou": 0.5, "macc": 0.5}


def test_treegaussians_lists_swap_one_class(score, semantic):
    def classes(protocol):
        return {row["class"] for row in score(semantic, protocol).rows}

    assert classes("opengaussian-15") ^ classes("opengaussian-15-treegs") == {"curtain", "bathtub"}
    assert classes("opengaussian-10") ^ classes("opengaussian-10-treegs") == {"bookshelf", "sink"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "covers 6069 points"), ("41", "id 41"), ("-1", "id -1"), ("1.5", "1.5"), ("nan", "nan"), ("wall", "wall")],
)
def test_a_bad_label_file_is_named(score, semantic, tmp_path, line, cause):
    replace_line(semantic / f"{FIRST}.txt", 9, line)
    with pytest.raises(InputError, match=f"{FIRST}.txt.*{cause}"):
        score(semantic, "scannet-official")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("../semantic/scene9000_00.txt 3 0.5", "outside"),
        (r"..\semantic\scene9000_00.txt 3 0.5", "outside"),
        ("{semantic}/scene9000_00.txt 3 0.5", "outside"),
        ("link.txt 3 0.5", "outside"),
        ("absent.txt 3 0.5", "missing"),
        ("predicted_masks/scene9000_00_001.txt 3 0.5", "more than once"),
        ("predicted_masks/scene9001_00_000.txt 3 0.5", "covers 6018 points"),
        ("predicted_masks/scene9000_00_000.txt 99 0.5", "id 99"),
        ("predicted_masks/scene9000_00_000.txt 3 nan", "has the line"),
        ("predicted_masks/scene9000_00_000.txt 3", "has the line"),
    ],
)
def test_a_bad_instance_line_is_named(score, instance, semantic, line, cause):
    (instance / "link.txt").symlink_to(semantic / f"{FIRST}.txt")
    replace_line(instance / f"{FIRST}.txt", 0, line.format(semantic=semantic))
    with pytest.raises(InputError, match=rf"scene900.*\.txt.*{cause}"):
        score(instance, "scannet-instance")


def test_an_empty_list_of_instances_scores_nothing_and_is_counted(score, instance):
    write(instance / f"{FIRST}.txt", "")
    record = score(instance, "scannet-instance")
    assert record.scenes[FIRST]["ap25"] == 0
    assert [details.facts["empty_scenes"] for details in record.details.values()] == [1, 0, 0]


def test_a_missing_scene_is_an_error(score, semantic, instance, masks):
    for folder, protocol in ((semantic, "pointcept"), (instance, "scannet-instance")):
        (folder / f"{SCENES[2]}.txt").unlink()
        with pytest.raises(InputError, match=f"no predictions for {SCENES[2]}"):
            score(folder, protocol)
    shutil.rmtree(masks / "toy_shelf")
    for scenes in ((), "toy_shelf"):
        with pytest.raises(InputError, match="no predictions for toy_shelf"):
            score(masks, "lerf-3d", "lerf_ovs", LERF / "data", scenes=scenes)


def test_a_mask_of_the_wrong_size_or_cut_short_is_named(score, masks):
    path = masks / "toy_shelf" / "frame_00012" / "jar.png"
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"jar\.png.*truncated"):
        score(masks, "lerf-3d", "lerf_ovs", LERF / "data")
    PIL.Image.new("L", (7, 5)).save(path)
    with pytest.raises(InputError, match=r"jar\.png.*7x5"):
        score(masks, "lerf-3d", "lerf_ovs", LERF / "data")


def test_text_files_survive_being_saved_on_another_system(score, semantic, instance):
    for folder, protocol in ((semantic, "pointcept"), (instance, "scannet-instance")):
        wanted = score(folder, protocol).metrics
        for path in list(folder.rglob("*.txt")):
            text = path.read_text().replace("predicted_masks/", "m\u00e1s masks\\")
            path.unlink()
            write(path.with_suffix(".TXT"), "\ufeff" + text.replace("\n", "\r\n").replace("\n", "\n \r\n", 2) + "\r\n")
            write(path.with_name(f"._{path.name}"), b"\0\5")
        for path in folder.glob("predicted_masks"):
            path.rename(folder / "ma\u0301s masks")
        assert score(folder, protocol).metrics == wanted


@pytest.mark.parametrize(
    "image",
    [
        lambda mask: mask,
        lambda mask: mask.astype(np.uint8),
        lambda mask: mask * np.uint16(255),
        lambda mask: np.where(mask, 11, 10).astype(np.uint8),
        lambda mask: np.dstack([np.full_like(mask, True)] * 3 + [mask]) * np.uint8(255),
    ],
)
def test_masks_survive_other_encodings_and_names(score, masks, tmp_path, image):
    data = shutil.copytree(LERF / "data", tmp_path / "data")
    for path in data.rglob("*.json"):
        path.write_text(path.read_text().replace("coffee mug", r"Caf\u00e9 50%"))
    for path in list(masks.rglob("*.png")):
        mask = np.array(PIL.Image.open(path)) > 0
        path.unlink()
        name = unicodedata.normalize("NFD", path.stem.replace("coffee mug", "caf\u00e9 50%"))
        PIL.Image.fromarray(image(mask)).save(path.with_name(f"{name}.PNG"))
    assert_matches(score(masks, "lerf-3d", "lerf_ovs", data).metrics, expected("lerf_ovs")["with_jpeg"]["overall"])
