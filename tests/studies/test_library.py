from dataclasses import replace

import pytest

import bench
from bench.runs.record import SceneDetails
from bench.studies.arms import Conditions
from bench.studies.figures import Key, figure
from bench.studies.library import Library
from bench.studies.study import load_study
from tests.studies.fabricated import LERF, arm_of, record_of, saved, study_records

FULL, WITHOUT = arm_of("csd", "full"), arm_of("csd", "w/o CSD")
SCENE = {"kitchen": [0.5, 0.7]}


def shown(records, study="csd"):
    return Library(records).discover(load_study(study))[0]


def filled(results):
    return {place for place, cell in results.cells.items() if cell}


@pytest.mark.parametrize(
    "other",
    [
        {"method": "lift"},
        {"protocol": "lerf-3d-visible"},
        {"protocol_version": 0},
        {"scale": "subpart"},
        {"method_version": 0},
        {"config": {**WITHOUT.defaults, **WITHOUT.settings, "geometry.steps": 7}},
        {"config": {**WITHOUT.defaults, **WITHOUT.settings, "method.dimensions": 7}},
        {"config": {**WITHOUT.defaults, **WITHOUT.settings, "unknown": 1}},
    ],
    ids=str,
)
def test_a_record_that_differs_in_anything_does_not_fill_the_cell(other):
    (results,) = shown([record_of(FULL, SCENE), record_of(WITHOUT, SCENE, **other)])
    assert filled(results) == {("full", "whole")}


def test_a_setting_newer_than_the_record_counts_at_its_default():
    config = {key: value for key, value in FULL.defaults.items() if key != "method.csd"}
    assert filled(shown([record_of(FULL, SCENE, config=config)])[0]) == {("full", "whole")}


@pytest.mark.parametrize(
    "other",
    [
        {"ious": {"garden": [0.5]}},
        {"ious": SCENE | {"garden": [0.5]}},
        {"data": "other photographs of a scene of that name"},
        {"models": {"masks": "sam@new"}},
        {"geometry_version": 2},
        {"masks_version": 2},
        {"preset": "paper", "config": {}},
    ],
    ids=str,
)
def test_other_data_or_priors_get_a_table_of_their_own(other):
    arm = arm_of("csd", "w/o CSD", conditions=replace(LERF, preset=other.get("preset", "default")))
    other = {"ious": SCENE} | {key: value for key, value in other.items() if key != "config"}
    tables = shown([record_of(FULL, SCENE, models={"masks": "sam@old"}), record_of(arm, **other)])
    assert sorted(map(sorted, map(filled, tables))) == [[("full", "whole")], [("w/o CSD", "whole")]]


def test_another_train_split_gets_a_table_of_its_own():
    def trained(row, truth):
        arm = arm_of("features", row, "fine grid", Conditions("scannet"))
        record = record_of(arm_of("csd", "full"), SCENE, training=SceneDetails(fingerprints={"truth": truth}))
        names = {"method": arm.name, "dataset": arm.dataset, "protocol": arm.protocol}
        return record.model_copy(update=names | {"config": {**arm.defaults, **arm.settings}})

    assert len(shown([trained("III", "a"), trained("V", "a")], "features")) == 1
    assert len(shown([trained("III", "a"), trained("V", "b")], "features")) == 2


def test_a_study_run_with_other_settings_is_found_without_repeating_them():
    conditions = replace(LERF, settings={"geometry.steps": 7, "method.dimensions": 3})
    (results,) = shown(study_records("csd", {"full": 0.6, "w/o CSD": 0.5}, conditions=conditions))
    assert (results.conditions, len(filled(results))) == (conditions, 4)


def test_settings_that_only_some_methods_have_still_give_one_table():
    conditions = replace(LERF, settings={"method.csd_window": 3, "method.rank": 5})
    levels = {"TreeGaussian": 0.6, "Lift": 0.5, "TreeLift": 0.7}
    (results,) = shown(study_records("lost-iou", levels, seeds=1, conditions=conditions), "lost-iou")
    assert (results.conditions, len(filled(results))) == (conditions, 3)


def test_another_studys_arms_make_no_tables():
    records = study_records("treegs-table-1", {"TreeGaussian": 0.6, "Lift": 0.4})
    records += study_records("perturbation", {"with position": 0.5, "without position": 0.4})
    assert [one.conditions.settings for one in shown(records, "treegs-table-1")] == [{}]


def test_of_repeats_the_one_that_shares_the_others_gaussians_counts_then_the_latest():
    first, latest = record_of(FULL, SCENE), record_of(FULL, SCENE)
    others = [record_of(WITHOUT, SCENE), record_of(FULL, SCENE, fit=99), record_of(FULL, {}, failed={"kitchen": "No"})]
    assert shown([first, latest, *others])[0].cells["full", "whole"] == {0: latest}


def test_a_plug_ins_older_code_does_not_count():
    old, new = (record_of(FULL, SCENE, seed, models={"method": code}) for seed, code in enumerate(("old", "new")))
    assert shown([old, new])[0].cells["full", "whole"] == {1: new}


@pytest.mark.parametrize("culprit", ["kitchen", "training"])
def test_failed_and_missing_seeds_are_counted(culprit):
    records = [record_of(FULL, SCENE, seed) for seed in range(3)] + [record_of(WITHOUT, SCENE)]
    (results,) = shown([*records, record_of(WITHOUT, {}, 1, failed={culprit: "No"})])
    states = [figure(results, row, Key(column, "miou")).state for row, column in results.arms]
    assert (states, results.scenes) == (["1 failed, 1 missing", "missing", "", "missing"], ("kitchen",))


def test_costs_from_two_machines_never_share_a_table():
    arms = [arm_of("treegs-table-s4", row, "") for row in ("subpart", "w/o CSD")]
    records = [record_of(arms[0], SCENE), record_of(arms[1], SCENE, environment={"device": "H100", "threads": 1})]
    assert (len(shown(records, "treegs-table-s4")), len(shown(records, "csd"))) == (2, 1)


def test_success_at_either_scale_counts_each_pair_once():
    ious = {"whole": [[0.5, 0], [0, 0], [0.2, 0.2]], "part": [[0.5, 0.1], [0, 0], [0, 0]]}
    (results,) = shown(
        [record_of(arm_of("treegs-table-s6", row, ""), {"a": ious[row]}) for row in ious], "treegs-table-s6"
    )
    assert [figure(results, "whole+part", Key("", "success", part)).mean for part in ("a", "")] == [4 / 6] * 2


def test_folders_bare_files_and_packs_are_read_alike(tmp_path):
    records = study_records("csd", {"full": 0.6, "w/o CSD": 0.5})
    saved(records, tmp_path / "runs")
    (records[0].folder / "predictions").mkdir()
    (records[0].folder / "predictions" / "answers.json").write_text("[]")
    (tmp_path / "runs" / "killed" / "scenes").mkdir(parents=True)
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "notes.json").write_text("{}")
    for number, record in enumerate(reversed(records)):
        (tmp_path / "bare" / f"{number}.json").write_text(record.model_dump_json())
    bench.pack_records(bench.load_records(tmp_path / "runs"), tmp_path / "packed" / "all.jsonl.xz")
    read = [[r.model_dump_json() for r in bench.load_records(tmp_path / name)] for name in ("runs", "bare", "packed")]
    assert read[0] == read[1] == read[2] == [record.model_dump_json() for record in records]
    with pytest.raises(bench.InputError, match="Name a new file"):
        bench.pack_records(records, tmp_path / "packed" / "all.jsonl.xz")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl.xz"])
def test_a_damaged_record_is_named(tmp_path, name):
    (tmp_path / name).write_text('{"format": 1, "protocol": "ler')
    with pytest.raises(bench.InputError, match=name):
        bench.load_records(tmp_path)
