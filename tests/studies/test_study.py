import re
from collections import Counter

import pytest

from bench.errors import InputError
from bench.studies.arms import Conditions, arms_of
from bench.studies.claims import load_claims
from bench.studies.published import published_tables
from bench.studies.study import load_study, shipped_studies

OWN = """method = "treegs"
[rows]
plain = {}
wide.set.method.dimensions = 12
"""


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "own.toml").write_bytes(text.encode(encoding))
    return tmp_path / "own.toml"


@pytest.mark.parametrize("name", shipped_studies())
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_shipped_study_resolves_and_each_column_changes_the_run(name, preset):
    study = load_study(name)
    arms = arms_of(study, Conditions("scannet" if preset == "paper" else study.dataset, preset))
    questions = [
        (arm, study.columns[column].queries, study.columns[column].metrics) for (_, column), arm in arms.items()
    ]
    assert len(set(questions)) == len(questions)


def test_a_file_from_windows_with_unquoted_keys_works(tmp_path):
    study = load_study(written(tmp_path, OWN.replace("\n", "\r\n"), "utf-8-sig"))
    assert [arm.settings for arm in arms_of(study, Conditions("synthetic")).values()] == [{}, {"method.dimensions": 12}]


def test_changes_apply_from_the_base_through_the_users_to_the_rows(tmp_path):
    text = 'set = { "method.dimensions" = 2, "geometry.steps" = 5 }\non.paper.set.geometry.seed = 1\n' + OWN
    arms = arms_of(load_study(written(tmp_path, text)), Conditions("synthetic", "paper", {"method.dimensions": "3"}))
    base = {"geometry.steps": 5, "geometry.seed": 1}
    assert [arm.settings for arm in arms.values()] == [base | {"method.dimensions": n} for n in (3, 12)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rows = [", "own.toml is not valid TOML"),
        ('method = "treegs"', "own.toml is not a study. Correct rows"),
        ("seed = 2\n" + OWN, "Correct seed"),
        ('reference = "plane"\n' + OWN, "own.toml: Unknown row 'plane'. Did you mean 'plain'"),
        ('metrics = ["mIoU"]\n' + OWN, "Did you mean 'miou'"),
        ('axis = "x"\n' + OWN, "every column needs an x"),
        ("on.scanet.scale = 'part'\n" + OWN, "Did you mean 'scannet'"),
        (OWN.replace("dimensions", "dimension"), "own, wide: Unknown setting"),
        (OWN.replace("12", "6"), "'plain' and 'wide' are the same run"),
        (OWN.replace('method = "treegs"', ""), "It has no method"),
    ],
)
def test_a_bad_file_gets_one_clear_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        arms_of(load_study(written(tmp_path, text)), Conditions("synthetic"))


def test_a_setting_that_would_undo_the_ablation_is_refused():
    with pytest.raises(InputError, match="are the same run"):
        arms_of(load_study("csd"), Conditions("synthetic", settings={"method.csd": "false"}))


def test_claims_name_cells_that_exist():
    for claim in (claim for claims in load_claims().values() for claim in claims.values()):
        study = load_study(claim.study)
        assert {claim.higher, *claim.lower} <= set(study.rows)
        assert {*claim.columns, claim.lower_in, claim.more_than_in} <= {*study.columns, None}


def test_each_published_table_belongs_to_one_study_whose_columns_it_names():
    studies = [study for study in map(load_study, shipped_studies()) if study.quotes]
    assert sorted(study.quotes for study in studies) == sorted(published_tables())
    for study in studies:
        paper, table = published_tables()[study.quotes]
        assert {column.name for column in table.columns} == set(study.columns)
        assert {column.on for column in table.columns} <= set(paper.benchmarks)


# Where each table's figures begin and end in the papers' text.
BLOCKS = {
    "treegs-1": ("whole LangSplat", "Refer to caption"),
    "treegs-2": ("OmniSeg3D-GS [ying2024omniseg3d] 20.56", "Table 3"),
    "treegs-3": ("OmniSeg3D-GS [ying2024omniseg3d] 38.51", "4.2 3D"),
    "treegs-4": ("whole 47.05", "(2)"),
    "treegs-5": ("whole 56.63", "(3)"),
    "treegs-s3": ("GarField Fused", "B.2"),
    "treegs-s4": ("Lerf_ovs 26.85", "B.3"),
    "treegs-s5": ("mIoU 27.61", "B.4"),
    "treegs-s6": ("whole 56/56", "B.5"),
    "treegs-s7": ("w/ position clustering", "Refer to caption"),
    "gcept-1": ("SpConv Voxel 89.3", "splattingHuang"),
    "gcept-2": ("DVA ✓", "Table 3"),
    "gcept-3": ("grid=0.04 78.2", "Table 4"),
    "gcept-4": ("MinkUNet 72.8", "Table 5"),
    "gcept-5": ("MinkUNet 26.0", "ablation confirms"),
    "gcept-6": ("I ✓ Random", "Table 7"),
    "gcept-7": ("Random - 78.6", "Table 8"),
    "gcept-8": ("SpConv Original", "Gaussians based"),
    "gcept-10": ("SpCov IoU", "B VISUALIZATION"),
    "gcept-11": ("Original implementation 78.6", "As illustrated"),
    "gcept-12": ("Point cloud loading", "While GCept"),
    "gcept-13": ("PTv3(grid=0.02m) 46.2", "Our examination"),
    "gcept-14": ("PTv3 48.81", "In terms of"),
}


def numbers(text):
    return re.findall(r"(?<![=\d.])\d+\.\d+|\d+/\d+", text)


def is_in_order(part, whole):
    rest = iter(whole)
    return all(number in rest for number in part)


@pytest.mark.parametrize("name", published_tables())
def test_the_published_figures_are_those_of_the_papers_text(name, sample_data):
    paper, table = published_tables()[name]
    if not (path := sample_data.parent / "papers" / f"{paper.name.lower()}.txt").is_file():
        pytest.skip("the papers' text is absent")
    text, (start, end) = path.read_text(encoding="utf-8"), BLOCKS[name]
    printed = numbers(text[text.index(start) :].partition(end)[0])
    ours = [list(table.figures(row).values()) for row in table.rows]
    assert Counter(numbers(" ".join(table.rows.values()))) == Counter(printed)
    for line in (*ours, *zip(*ours, strict=True)):
        assert is_in_order(numbers(" ".join(line)), printed)
