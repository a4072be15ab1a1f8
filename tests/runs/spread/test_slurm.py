import json
import signal
import stat
import subprocess

import pytest
import torch

import bench
from bench.cli.common import parse_slurm
from bench.runs.spread.sbatch import Options
from bench.runs.spread.slurm import Slurm
from tests.runs.spread.cluster import ARRAY_SIZE, ask, private_cluster
from tests.runs.spread.helpers import TINY, command, essence, faulty_method, wait_for
from tests.runs.test_supervised import settings_of


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ("time=5", "cpu"),
        ("gpus=1", "cuda"),
        ("gpus_per_node=a100:2", "cuda"),
        ("gres=tmp:10,gpu:1", "cuda"),
        ("gpus=0", "cpu"),
        ("gres=tmp:10", "cpu"),
    ],
)
def test_the_jobs_device_follows_from_what_they_ask_for(given, kind):
    options = Options(parse_slurm([given]))
    assert (options.device_kind("auto"), options.device_kind("cpu")) == (kind, "cpu")


def test_training_has_options_of_its_own():
    options = Options(parse_slurm(["time=30", "training.time=2-0", "exclusive", "array-size=50"]))
    assert (options.of("inputs"), options.array_size) == ({"time": "30", "exclusive": True}, 50)
    assert options.of("training") == {"time": "2-0", "exclusive": True}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"comment": "a\ntouch b"}, "on one line"),
        ({"time; touch b": 1}, "on one line"),
        ({"geometry.time": 1}, "on one line"),
        ({"output": "log"}, "Leave it out"),
        ({"array-size": 0}, "from 1 up"),
        ({"training.gpus": 1}, "one kind of device"),
        ({"time": 5}, "needs sbatch"),
    ],
)
def test_bad_options_are_refused_before_any_work(tmp_path, monkeypatch, options, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(bench.InputError, match=message):
        bench.run("lift", "synthetic", settings=TINY, slurm=options, out=tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def cluster():
    with private_cluster():
        yield


@pytest.fixture
def out(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    (tmp_path / "my runs").mkdir()
    return tmp_path / "my runs"


def submitted():
    return len(ask("squeue", "-h", "--array", "--states=all"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings", "jobs"),
    [("lift", TINY, 6), ("gcept", settings_of("gcept", {"training.epochs": 1}) | {"data.train_scenes": 2}, 5)],
)
def test_a_cluster_gives_the_serial_run_and_a_repeat_submits_nothing(out, monkeypatch, method, settings, jobs):
    def run(**options):
        return bench.run(method, "synthetic", settings=settings, out=out, **options)

    before, slurm = submitted(), {"partition": "main", "time": "20:00", "training.time": "30:00"}
    record, again = run(slurm=slurm), run(slurm=slurm)
    assert (record.failed, submitted() - before, again.metrics) == ({}, jobs, record.metrics)
    assert sorted(out.iterdir()) == sorted([record.folder, again.folder])
    monkeypatch.setenv("BENCH_CACHE", str(out / "empty"))
    assert essence(record) == essence(run())


@pytest.mark.slow
def test_jobs_that_time_out_or_are_killed_lose_only_themselves(out):
    executor = Slurm({"time": 1}, 2, "auto")
    jobs = ["__import__('time').sleep(600)", "print('last words') or __import__('signal').raise_signal(9)"]
    jobs += ["6 * 7"] * ARRAY_SIZE
    with executor.opened(out, ""):
        slow, killed, *others = sorted(executor.map(eval, jobs, "wave"), key=lambda ending: ending.index)
        assert "last words" in killed.log.read_text()
        assert stat.S_IMODE(killed.log.parent.stat().st_mode) == 0o700
        with pytest.raises(bench.InputError, match="running already"), Slurm({}, 1, "cpu").opened(out, ""):
            pass
    assert ("as TIMEOUT. Raise --slurm time" in slow.fault, "as FAILED" in killed.fault) == (True, True)
    assert [ending.result for ending in others] == [42] * ARRAY_SIZE


@pytest.mark.slow
def test_what_slurm_refuses_is_bad_input(out):
    with pytest.raises(bench.InputError, match=r"Slurm refused the jobs .*invalid partition"):
        bench.run("lift", "synthetic", settings=TINY, slurm={"partition": "absent"}, out=out)
    assert not any(out.iterdir())


@pytest.mark.slow
def test_ctrl_c_cancels_the_jobs_and_a_killed_submitter_carries_on(out, tmp_path, monkeypatch):
    fault = "while not os.path.exists(os.environ['FAULT_MARK'] + '/go'): time.sleep(0.2)"
    method = faulty_method(tmp_path, monkeypatch, f"{fault}\n        return super().fit(scene, seed)")
    arguments, mark = [*command(method, out, TINY | {"data.scenes": 1}), "--slurm", "time=20"], tmp_path / "mark"
    with subprocess.Popen(arguments) as submitter:
        wait_for(mark.exists)
        submitter.send_signal(signal.SIGINT)
    wait_for(lambda: not ask("squeue", "-h"), 20)

    mark.rmdir()
    with subprocess.Popen(arguments) as submitter:
        wait_for(mark.exists)
        submitter.kill()
    before = submitted()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as submitter:
        assert "Waiting for 1 jobs" in submitter.stderr.readline()
        (mark / "go").touch()
        record = json.loads(submitter.communicate()[0])
    assert (submitter.returncode, submitted(), record["stages"]["method"]["cached"]) == (0, before, True)
    assert not any(out.glob(".splatbench-*"))
