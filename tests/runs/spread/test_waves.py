import pytest
import torch

import bench
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.methods.lift.method import Lift
from bench.runs.spread import tasks
from tests.runs.spread.helpers import TINY, InProcess, essence
from tests.runs.test_supervised import settings_of

TRAINED = settings_of("gcept", {"training.epochs": 1}) | {"data.scenes": 2, "data.train_scenes": 2}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(executor=None, method="lift", cache="own", **options):
        with monkeypatch.context() as patch:
            patch.setattr("bench.runs.run.choose_executor", lambda *_: executor)
            patch.setenv("BENCH_CACHE", str(tmp_path / cache))
            options = {"settings": TINY if method == "lift" else TRAINED, "pictures": False} | options
            return bench.run(method, "synthetic", out=tmp_path / "runs", **options)

    return run


@pytest.mark.parametrize(("method", "jobs"), [("lift", 6), ("gcept", 7)])
def test_jobs_give_the_serial_run_and_a_repeat_needs_none(run, method, jobs):
    executor = InProcess()
    spread = run(executor, method, "spread")
    assert essence(spread) == essence(run(None, method, "serial"))
    assert not any(cost.cached for cost in spread.stages.values())
    again = run(executor, method, "spread")
    assert (len(executor.done), again.metrics) == (jobs, spread.metrics)
    assert all(cost.cached for cost in again.stages.values())


def test_only_what_the_cache_lacks_is_sent_and_a_job_reads_only_its_scene(run, monkeypatch):
    run()
    executor, read, capture = InProcess(), [], Synthetic.capture
    monkeypatch.setattr(Synthetic, "capture", lambda self, scene: read.append(scene) or capture(self, scene))
    send = executor.map
    executor.map = lambda function, jobs, wave: (read.clear() if jobs else None) or send(function, jobs, wave)
    record = run(executor, protocol="lerf-3d-visible")
    assert (executor.done, read) == ([["scene0"], ["scene1"]], ["scene1", "scene0"])
    assert [stage for stage, cost in record.stages.items() if not cost.cached] == ["score"]


def test_a_lost_job_fails_its_scene_with_its_log_and_is_not_done_by_the_submitter(run, tmp_path):
    executor = InProcess(lost=["scene0: geometry"])
    record = run(executor)
    assert (record.failed, list(record.scenes)) == ({"scene0": "JobError: It was killed."}, ["scene1"])
    assert (record.metrics, ["scene0"] in executor.done) == ({}, False)
    assert "last words" in (record.folder / "scene0.error.txt").read_text()
    assert len(list(tmp_path.glob("own/geometry/*.npz"))) == 1
    executor = InProcess()
    assert run(executor).metrics
    assert executor.done == [["scene0: geometry"], ["scene0"]]


def test_a_lost_training_scan_fails_the_training(run):
    name = Synthetic(SyntheticConfig(split="train")).scene_names()[0]
    executor = InProcess(lost=[f"{name}: geometry"])
    record = run(executor, "gcept", "own")
    assert record.failed == {"training": f"JobError: {name}: It was killed."}
    assert all("geometry" in task for (task,) in executor.done)


def test_a_submitter_without_a_gpu_keeps_the_jobs_keys_and_hardware(run, monkeypatch):
    run()
    cards = iter(["A100", "H100"])
    monkeypatch.setattr(tasks, "choose_device", lambda kind: torch.device("cpu"))
    monkeypatch.setattr(tasks, "describe", lambda device: {"device": next(cards), "threads": 4})
    executor = InProcess(kind="cuda")
    record, again = run(executor), run(executor)
    assert (record.stages["geometry"].cached, record.stages["method"].cached) == (True, False)
    assert record.environment.items() >= {"device": "A100 / H100", "threads": 4}.items()
    assert record.caveats == ["The jobs' machines differed in: device."]
    assert (len(executor.done), again.environment["device"], "cores" in again.environment) == (2, "cuda", False)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_node_without_the_gpu_is_bad_input(run):
    with pytest.raises(bench.InputError, match="finds no GPU"):
        run(InProcess(kind="cuda"))


def test_a_method_that_changes_while_its_jobs_wait_is_refused(run, monkeypatch):
    executor = InProcess()
    send = executor.map
    executor.map = lambda *arguments: monkeypatch.setattr(Lift, "version", 99) or send(*arguments)
    with pytest.raises(bench.InputError, match="changed while its jobs waited"):
        run(executor)
