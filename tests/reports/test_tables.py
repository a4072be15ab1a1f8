import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest

import bench
from bench.datasets.lerf_ovs import OFFICIAL_SCENES
from bench.reports.claims import claim_grids
from bench.reports.grid import Cell, ranked
from bench.reports.report import reported, text_files
from tests.studies.fabricated import arm_of, record_of, saved, study_records

ROOT = Path(__file__).parents[2]
HOSTILE = ["50%_a&b", "<b>", "=1+1", "[x] $y$ \\z ^~#{|}*", "é τ 中"]
FULL, WITHOUT = arm_of("csd", "full"), arm_of("csd", "w/o CSD")


@pytest.fixture
def hostile(tmp_path):
    """A study, and its records, in which every name is one of HOSTILE."""
    rows = [f"{json.dumps(name)}.set.method.dimensions = {number}" for number, name in enumerate(HOSTILE, 1)]
    head = 'title = "<script>alert(1)</script> 50%_a&b"\nmethod = "treegs"\nreference = "<b>"\n[columns."$=1+1"]\n'
    study = tmp_path / "my study.toml"
    study.write_text(head + "\n".join(["[rows]", *rows]), encoding="utf-8")
    levels = {name: 0.3 + 0.1 * number for number, name in enumerate(HOSTILE)}
    records = study_records(study, levels, scenes=HOSTILE[:3])
    for row in records[0].details["<b>"].rows:
        row |= {"query": "<img src=x onerror=alert(2)>", "iou": 0.0}
    failure = record_of(FULL, {}, failed={"<b>": "ValueError: <i>50%_a&b"})
    return study, saved([*records, failure], tmp_path / "runs")


def lines_of(tables):
    return list(csv.DictReader(io.StringIO(tables.text("csv"))))


def test_a_cell_is_the_mean_and_spread_of_its_seeds_with_the_best_bold(tmp_path):
    records = [record_of(FULL, {"a": [iou]}, seed) for seed, iou in enumerate((0.5, 0.6, 0.7))]
    records += [record_of(WITHOUT, {"a": [0.25]}, seed) for seed in range(3)]
    tables = bench.tables("csd", saved(records, tmp_path))
    assert "| w/o CSD | <ins>25.0</ins> ± 0.0 | <ins>0.0</ins> ± 0.0 | missing | missing |" in tables.text("md")
    assert "| full | **60.0** ± 10.0 | **100.0** ± 0.0 | missing | missing |" in tables.text("md")
    assert r"full & \textbf{60.0}{\scriptsize{} $\pm$ 10.0}" in tables.text("tex")
    assert r"w/o CSD & \underline{25.0}" in tables.text("tex")
    first = lines_of(tables)[0]
    assert [first[key] for key in ("row", "mean", "seeds", "difference")] == ["w/o CSD", "25.0", "3", "-35.0"]
    assert float(first["half_width_these_scenes"]) == pytest.approx(4.30265 * 10 / 3**0.5, abs=1e-3)


def test_ranks_are_shared_by_ties_and_denied_to_incomplete_cells_and_other_protocols():
    cells = [
        Cell("5.0"),
        Cell("5.0"),
        Cell("4.0"),
        Cell("3.0"),
        Cell("9.0", remark="1 failed"),
        Cell("failed"),
        Cell("8.0"),
    ]
    assert [cell.rank for cell in ranked(cells, "aaaaaab")] == [1, 1, 2, None, None, None, None]
    assert [cell.rank for cell in ranked(cells, "aaaaaab", lower_is_better=True)][:4] == [None, None, 2, 1]


def test_an_oracle_stands_apart_and_is_compared_with_nothing(tmp_path):
    levels = {"Lift": 0.3, "TreeGaussian": 0.5, "GARField, best threshold": 0.7}
    tables = bench.tables("treegs-table-1", saved(study_records("treegs-table-1", levels), tmp_path))
    figures, differences = tables.grids
    lines = {line.label: line for line in figures.lines}
    assert (lines["TreeGaussian*"].cells[0].rank, lines["Lift"].cells[0].rank) == (1, 2)
    oracle = lines["GARField, best threshold*†"]
    assert (oracle.cells[0].rank, oracle.section) == (None, "Under lerf-3d-best-threshold, an ORACLE")
    assert differences.title == "Paired differences: Lift, against TreeGaussian"
    assert [cell.text for cell in lines["LEGaussians*"].cells] == ["missing", "missing", "n/a", "n/a"]


def test_failures_and_gaussians_that_are_not_shared_are_stated(tmp_path):
    records = [record_of(FULL, {"a": [0.5]}), record_of(arm_of("csd", "full", "part"), {"a": [0.5]}, fit=11)]
    text = bench.tables(
        "csd", saved([*records, record_of(WITHOUT, {}, failed={"a": "Out of memory"})], tmp_path)
    ).text()
    assert "| w/o CSD | failed | failed | missing | missing |" in text
    assert "Failed: w/o CSD, whole: Out of memory" in text
    assert "do not all share one result of: geometry" in text


@pytest.mark.parametrize(
    ("scenes", "frames", "fields", "is_quoted"),
    [
        (OFFICIAL_SCENES, 4, {}, True),
        (OFFICIAL_SCENES, 3, {}, False),
        (list(OFFICIAL_SCENES)[:2], 8, {}, False),
        ("abcd", 4, {"official_scenes": None}, False),
    ],
)
def test_published_figures_appear_only_beside_the_papers_own_scenes(tmp_path, scenes, frames, fields, is_quoted):
    ious = {scene: [0.5] * 13 for scene in scenes}
    record = record_of(FULL, ious, frames=frames, **{"official_scenes": 4} | fields)
    tables = bench.tables("treegs-table-4", saved([record], tmp_path))
    assert ("| full | **_51.78_** | **_70.51_** | - | - |" in tables.text("md")) == is_quoted
    assert ("51.78" in tables.text("tex"), "not the papers'" in tables.text("md")) == (is_quoted, True)


def test_the_papers_own_table_is_marked_and_keeps_its_oracle_out_of_the_ranking():
    quoted = bench.published("treegs-table-s3")
    assert "| TreeGaussian | _51.78_ |" in quoted.text("md")
    assert "ORACLE: the best of 20 thresholds" in quoted.text("tex")
    assert lines_of(quoted)[0].items() >= {"table": "S3", "protocol": "lerf-3d", "quoted": "49.91"}.items()


def test_names_stay_text(hostile):
    tables = bench.tables(*hostile)
    assert {line["row"] for line in lines_of(tables)} == {*HOSTILE} - {"=1+1"} | {"'=1+1"}
    assert all(text in tables.text("md") for text in (r"| 50%\_a\&b |", r"| \<b\> |", r"^\~\#{\|}\*"))
    assert all(text in tables.text("tex") for text in (r"50\%\_a\&b &", r"\textless{}b\textgreater{} &"))
    page = bench.report(hostile[1], studies=[hostile[0]]).read_text(encoding="utf-8")
    assert [tag for tag in ("<script>alert", "<img src=x", "<i>", "<b><") if tag in page] == []
    assert "&lt;img src=x onerror=alert(2)&gt;" in page


@pytest.mark.parametrize(
    ("levels", "verdict"),
    [((0.6, 0.4), "holds"), ((0.4, 0.6), "the reverse holds"), ((0.5, 0.5), "the data cannot tell them apart")],
)
def test_a_claims_verdict_follows_the_records(levels, verdict):
    records = study_records("csd", dict(zip(("full", "w/o CSD"), levels, strict=True)), scenes="abcd")
    verdicts = {line.section: line.cells[-1].text for line in claim_grids(reported(records))[0].lines}
    assert (verdicts["CSD helps (Table 5)"], verdicts["Denoising helps (Table 4)"]) == (verdict, "not measured")


def test_a_constant_lead_is_no_resistance_to_noise():
    records = study_records("perturbation", {"with position": 0.6, "without position": 0.4}, scenes="abcd")
    verdicts = {line.section.split()[1]: line.cells[-1].text for line in claim_grids(reported(records))[0].lines}
    assert (verdicts["in"], verdicts["resists"]) == ("holds", "the data cannot tell them apart")


def test_a_report_is_the_same_bytes_from_folders_and_from_a_pack(tmp_path):
    runs = saved(study_records("csd", {"full": 0.6, "w/o CSD": 0.5}), tmp_path / "runs")
    bench.pack_records(bench.load_records(runs), tmp_path / "pack" / "all.jsonl.xz")
    folders = [bench.report(tmp_path / name, tmp_path / f"{name} report").parent for name in ("runs", "pack")]
    one, other = ({path.relative_to(f): path.read_bytes() for path in f.rglob("*.*")} for f in folders)
    assert one == other
    assert {path.suffix for path in one} == {".md", ".tex", ".csv", ".png", ".pdf", ".html"}


def test_costs_are_reported_only_from_an_idle_machine():
    def names(*idle_stages):
        records = study_records("treegs-table-s4", {"whole": 0.5, "part": 0.5}, seeds=1)
        for record in records:
            record.stages |= {stage: replace(record.stages[stage], idle=True) for stage in idle_stages}
        return [results.study.name for results in reported(records)]

    assert (names("geometry", "method"), names("method"), names()) == (["treegs-table-s4"], [], [])


def test_runs_on_real_masks_do_not_pass_for_the_study_of_corrupted_ones():
    records = [record_of(arm_of("csd", row, "part"), {"s": [0.5, 0.6]}) for row in ("full", "w/o CSD")]
    for record in records:
        record.groups["part"] = record.details["s"].groups["part"] = record.metrics
    names = [results.study.name for results in reported(records)]
    assert "csd" in names
    assert "corruption" not in names


def test_the_committed_tables_are_what_the_committed_records_give():
    folder = ROOT / "reports"
    expected = text_files(reported(bench.load_records(folder / "records")))
    found = [*(folder / name for name in expected if "/" not in name), *folder.glob("tables/*")]
    texts = {p.relative_to(folder).as_posix(): p.read_bytes() for p in found if p.suffix in (".md", ".tex", ".csv")}
    assert texts == expected, "Regenerate them as reports/README.md says."


def test_the_command_imports_no_torch(tmp_path):
    saved(study_records("treegs-table-1", {"Lift": 0.3, "TreeGaussian": 0.5}), tmp_path / "runs")
    code = "import sys, atexit, bench.cli.main as m; atexit.register(lambda: print('torch' in sys.modules)); m.main()"
    command = [sys.executable, "-c", code, "table", "treegs-table-1", "--format", "md"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout.decode() == bench.tables("treegs-table-1", tmp_path / "runs").text("md") + "False\n"


def test_compare_lists_what_moved_most_and_refuses_other_questions():
    a = record_of(FULL, {"s": {"mug": 0.9, "bowl": 0.5, "fork": 0.4}})
    b = record_of(WITHOUT, {"s": {"mug": 0.9, "bowl": 0.6, "fork": 0.0}})
    found = bench.compare(a, b)
    assert found.moves == [("s", "fork", 0.4, 0.0), ("s", "bowl", 0.5, 0.6)]
    assert found.differences["miou"].mean == pytest.approx(-0.1)
    assert found.grids[0].lines[0].cells[-1].text == "the data cannot tell them apart"
    assert "method.csd=false" in found.grids[0].notes[1]
    others = {
        "do not compare": b.model_copy(update={"protocol": "click"}),
        "scenes or labels": record_of(FULL, {"s": [0.5]}, data="other"),
        "no overall score": record_of(FULL, {}, failed={"s": "No"}),
    }
    for message, other in others.items():
        with pytest.raises(bench.InputError, match=message):
            bench.compare(a, other)


def test_the_queries_as_a_frame_average_to_the_records_score(tmp_path):
    records = study_records("csd", {"full": 0.6, "w/o CSD": 0.5}, seeds=1)
    frame = bench.query_frame(saved(records, tmp_path))
    means = frame.groupby(["run", "scene"]).iou.mean().groupby("run").mean()
    assert means.tolist() == pytest.approx([record.metrics["miou"] for record in records])
    assert set(frame.settings) == {"", "method.csd=false"}


def test_frames_and_classes_survive_a_hugging_face_dataset(tmp_path):
    datasets = pytest.importorskip("datasets.arrow_dataset")
    records = bench.load_records(ROOT / "tests" / "stored") + bench.load_records(ROOT / "reports" / "records")[::9]
    bench.query_dataset(records).save_to_disk(tmp_path)
    loaded, frame = datasets.Dataset.load_from_disk(tmp_path).to_pandas(), bench.query_frame(records)
    assert (len(loaded), loaded.iou.sum()) == (len(frame), pytest.approx(frame.iou.sum()))


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and poppler")
def test_the_latex_compiles(hostile, tmp_path):
    quoted = [bench.published(name).text("tex") for name in ("gcept-table-10", "perturbation", "treegs-table-s4")]
    committed = [path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("reports/tables/*.tex"))]
    body = "\\clearpage\n".join([bench.tables(*hostile).text("tex"), *quoted, *committed])
    document = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "all.tex").write_text(document, encoding="ascii")
    subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, check=True)
    text = subprocess.run(["pdftotext", "all.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert all(name in text for name in ("50%", "a&b", "<b>", "=1+1", "[x] $y$", "U+4E2D"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_names_are_text_and_a_click_sorts(hostile, tmp_path):
    page = bench.report(hostile[1], studies=[hostile[0]])
    probe = """<script>
    const table = document.querySelector("article table"), orders = [];
    for (const _ of [0, 1]) {
      table.querySelectorAll("thead button")[1].click();
      orders.push([...table.tBodies[0].rows].map(row => row.cells[0].textContent));
    }
    const sources = [...document.images].map(image => image.src.slice(0, 5));
    document.title = encodeURIComponent(JSON.stringify([orders, [...new Set(sources)], document.scripts.length]));
    </script>"""
    page.write_text(page.read_text(encoding="utf-8") + probe, encoding="utf-8")
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    dom = subprocess.run(
        ["chromium", *options, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=300
    )
    title = dom.stdout.partition("<title>")[2].partition("</title>")[0]
    assert json.loads(unquote(title)) == [[HOSTILE[::-1], HOSTILE], ["data:"], 2]
