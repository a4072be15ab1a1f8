import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.cli.main import main
from bench.datasets.scannet.classes import NYU40_CLASSES
from bench.datasets.scannet.dataset import ScanNet
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.methods.lift.method import Lift
from bench.reports.montage import montages
from bench.reports.plots import study_plots
from bench.runs.catalog import DATASETS
from bench.runs.run import carry_out
from bench.store.digest import digest
from bench.store.npz import read_arrays
from bench.studies import work
from bench.studies.arms import Conditions, arms_of
from bench.studies.figures import figure, keys_of
from bench.studies.study import load_study, shipped_studies
from tests.methods.gcept.test_gcept import PTV3, SPUNET
from tests.runs.spread.helpers import InProcess, essence

TINY = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 30}
OWN = """method = "lift"
seeds = 2
reference = "plain"
[rows]
plain = {}
"low rank".set = { "method.rank" = 2 }
[columns]
alone = {}
visible.protocol = "lerf-3d-visible"
"""


@pytest.fixture
def ablation(tmp_path):
    (tmp_path / "own.toml").write_text(OWN)

    def ablation(changes=(), **options):
        return bench.Ablation(tmp_path / "own.toml", settings=TINY | dict(changes), out=tmp_path / "runs", **options)

    return ablation


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, settings=TINY):
        changes = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments), *changes])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return command


def left(ablation):
    return sum(map(len, ablation.schedule.batches()))


def test_it_runs_only_what_is_missing_and_shares_each_fit(ablation, monkeypatch):
    assert [len(batch) for batch in ablation().schedule.batches()] == [2] * 4
    (results,) = ablation(only=["plain"], seeds=1).run(pictures=False)
    assert [record.stages["method"].cached for record in results.records][1:] == [True]
    assert (left(ablation(only=["plain"], seeds=1)), left(ablation())) == (0, 6)
    assert left(ablation({"geometry.seed": 1}, only=["plain"], seeds=1)) == 2
    with monkeypatch.context() as patch:
        patch.setattr(Lift, "version", Lift.version + 1)
        assert left(ablation(only=["plain"], seeds=1)) == 2
    with monkeypatch.context() as patch:
        patch.setattr("bench.runs.plan.FIT_VERSION", 0)
        assert left(ablation(only=["plain"], seeds=1)) == 2
    frames = Synthetic.labelled_frames
    monkeypatch.setattr(Synthetic, "labelled_frames", lambda self, scene: frames(self, scene)[:1])
    assert left(ablation(only=["plain"], seeds=1)) == 2


def test_a_dry_run_says_what_is_cached_and_writes_nothing(ablation, command, tmp_path):
    ablation(only=["plain", "alone"], seeds=1).run(pictures=False)
    before = sorted(tmp_path.rglob("*"))
    other = ablation({"method.rays": 999}, seeds=1).first_missing_stages("cpu")
    assert set(other.values()) == {"method"}
    assert set(ablation({"geometry.seed": 2}, seeds=1).first_missing_stages("cpu").values()) == {"geometry"}
    status, plan, _ = command("ablate", "own.toml", "--dry-run")
    assert (status, sorted(tmp_path.rglob("*"))) == (0, before)
    assert "8 runs on scene0: 1 recorded, and 7 to do" in plan


def test_a_failure_stops_nothing_stays_visible_and_is_tried_again(ablation, command, monkeypatch):
    def run(plan, *arguments):
        if "method.rank" in plan.changed:
            raise MemoryError("no room")
        return carry_out(plan, *arguments)

    options = ("own.toml", "--seeds", 1, "--only", "alone", "--no-pictures", "--format", "md")
    with monkeypatch.context() as patch:
        patch.setattr(work, "carry_out", run)
        status, printed, _ = command("ablate", *options)
    assert (status, "| low rank† | failed | failed |" in printed, "MemoryError: no room" in printed) == (1, True, True)
    assert command("table", "own.toml", "--format", "md", settings={})[:2] == (0, printed)
    status, printed, _ = command("ablate", *options)
    assert (status, "failed" in printed.lower()) == (0, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cds"], "Did you mean 'csd'"),
        (["csd", "--only", "ful"], "Did you mean 'full'"),
        (["csd", "--set", "method.cds=false"], "Did you mean 'method.csd'"),
        (["csd", "--seeds", 0], "--seeds 1 or more"),
        (["csd", "--jobs", 0], "--jobs 1 or more"),
        (["csd", "--scene", "kitchen"], "Unknown scene"),
        (["scans", "--dataset", "synthetic"], "scans, Lift: 'synthetic' lacks the truth"),
    ],
)
def test_bad_input_is_refused_before_any_work(command, tmp_path, arguments, message):
    status, _, error = command("ablate", *arguments)
    assert (status, message in error, (tmp_path / "runs").exists()) == (2, True, False)


def test_jobs_share_inputs_and_fits_and_give_the_serial_records(ablation, tmp_path, monkeypatch):
    def records(folder):
        monkeypatch.setenv("BENCH_CACHE", str(tmp_path / folder / "cache"))
        study = bench.Ablation(tmp_path / "own.toml", settings=TINY, seeds=1, out=tmp_path / folder / "runs")
        return [essence(record) for record in study.run(pictures=False)[0].records]

    serial, executor = records("serial"), InProcess()
    monkeypatch.setattr("bench.studies.ablate.choose_executor", lambda *_: executor)
    assert records("spread") == serial
    assert executor.done == [["scene0: priors"], ["scene0: geometry"], ["scene0"] * 2, ["scene0"] * 2]


@pytest.mark.slow
def test_processes_give_the_records_that_one_gives(ablation, tmp_path, monkeypatch):
    (results,) = ablation(seeds=1).run(jobs=2, pictures=False)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "empty"))
    alone = bench.run("lift", "synthetic", settings=TINY, out=tmp_path / "alone", pictures=False)
    assert results.cells["plain", "alone"][0].metrics == alone.metrics
    assert [record.environment["jobs"] for record in bench.load_records(tmp_path / "runs")] == [2] * 4


@pytest.mark.slow
def test_the_manuals_examples_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "studies.md").read_text(encoding="utf-8")
    examples = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    Path("dimensions.toml").write_text(examples["toml"], encoding="utf-8")
    assert left(bench.Ablation("dimensions.toml", settings=TINY)) == 18
    exec(examples["python"], {})
    assert "| w/o denoising† |" in capsys.readouterr().out


class ToyScans(ScanNet):
    """The generated toys, with ScanNet's classes."""

    hides_labels = False

    def __init__(self, root, config):
        self.toys = Synthetic(SyntheticConfig(size="tiny", scan=True))
        self.scene_names, self.capture, self.segments = self.toys.scene_names, self.toys.capture, self.toys.segments

    def point_truth(self, scene):
        truth = self.toys.point_truth(scene)
        return replace(truth, classes=np.unique(truth.classes, return_inverse=True)[1], class_names=CLASSES)


CLASSES = tuple(NYU40_CLASSES.values())
SMALL = {
    **{f"method.{key}": value for key, value in (PTV3 | SPUNET).items()},
    **TINY,
    "data.train_scenes": 1,
    "oracle.over_segmentation": 0.3,
    "method.dino.weight": 0,
    "method.geometry.cell": 0.04,
    "method.training.max_points": 500,
}
NEED_REAL_PRIORS = {f"method.naming.{key}" for key in ("centring", "support", "instances", "min_score", "part_nouns")}
NEED_REAL_PRIORS.add("method.linking.rival_iou")
"""Exact priors on a toy scene leave these of TreeLift's switches little to do. Its own tests show each at work."""


def fitted(record):
    files = [*record.folder.glob("training/weights.npz")] or [*record.folder.glob("scenes/*/model.npz")]
    return digest([read_arrays(file) for file in files]), record.protocol, record.scale


@pytest.fixture(scope="module")
def shared_out(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_studies())
def test_every_study_runs_to_the_end_and_each_arm_changes_the_computation(name, shared_out, monkeypatch):
    monkeypatch.setitem(DATASETS, "scannet", replace(DATASETS["scannet"], factory=f"{__name__}:ToyScans"))
    study = load_study(name)
    known = {
        key: value for arm in arms_of(study, Conditions(study.dataset)).values() for key, value in arm.defaults.items()
    }
    short = {key: 2 if "epochs" in key else 8 for key in known if key.endswith(("steps", "epochs"))}
    settings = {key: value for key, value in (short | SMALL).items() if key in known}
    if name == "gcept-table-5":
        settings["data.train_scenes"] = 30  # So that its shares are four different numbers of scans.
    (results,) = bench.Ablation(name, settings=settings, seeds=1, out=shared_out).run()

    assert [record.failed for record in results.records if record.failed] == []
    assert all(figure(results, row, keys_of(results)[-1]).state in ("", "n/a") for row in study.rows)
    assert any(figure(results, row, key).values for row in study.rows for key in keys_of(results))
    # Some settings act only when a model is asked, and show in its answers.
    outcomes = [(fitted(r), digest(r.scenes)) for r in results.records if NEED_REAL_PRIORS.isdisjoint(r.changed)]
    assert len(set(outcomes)) == len(
        {arm for arm in results.arms.values() if NEED_REAL_PRIORS.isdisjoint(arm.settings)}
    )
    drawn = {end.split("-")[1] for end in (study_plots(results) | montages(results)) if end}
    assert drawn == set(study.pictures)
