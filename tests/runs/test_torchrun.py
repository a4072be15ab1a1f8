"""The whole command on two ranks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.store.npz import read_arrays
from tests.runs.test_supervised import settings_of

pytestmark = pytest.mark.slow

SETTINGS = settings_of("gcept", {"training.epochs": 3})
TYPED = {key: ",".join(map(str, value)) if isinstance(value, tuple) else value for key, value in SETTINGS.items()}
GCEPT = ["--method", "gcept", *(f"--set={key}={value}" for key, value in TYPED.items())]
MODULE, SCRIPT = ["-m", "bench"], ["--no-python", Path(sys.executable).with_name("bench")]
DYING_ONCE = """
import os, signal
from bench.cli.main import main
from bench.nets.training import loop

def schedule_or_die(optimiser, step, *rest):
    if (os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"], step) == ("1", "0", 5):
        os.kill(os.getpid(), signal.SIGKILL)
    schedule(optimiser, step, *rest)

schedule, loop.schedule, loop._SECONDS_BETWEEN_CHECKPOINTS = loop.schedule, schedule_or_die, 0
main()
"""
HEAD_START = """
import os, pathlib, time
from bench.cli.main import main
from bench.runs import torchrun

def carry_out_late(*arguments):
    while len(list(pathlib.Path(os.environ["BENCH_CACHE"]).glob("geometry/*.npz"))) < 4:
        time.sleep(0.1)
    return carry_out(*arguments)

carry_out, torchrun.carry_out = torchrun.carry_out, carry_out_late
main()
"""


def torchrun(start, options, out, cache):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    run = ["run", "--dataset", "synthetic", "--device", "cpu", "--no-pictures", "--json", "--out", out, *options]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"BENCH_CACHE": str(cache), "GLOO_SOCKET_IFNAME": loopback}
    command = [*launcher, "--nproc-per-node=2", *start, *run]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)


def record_of(done):
    assert done.returncode == 0, done.stderr
    return bench.load_record(json.loads(done.stdout)["folder"])


def weights_of(record):
    return read_arrays(record.folder / "training" / "weights.npz")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    return record_of(torchrun(MODULE, GCEPT, folder / "runs", folder / "cache")), folder / "cache"


def test_one_record_has_the_serial_runs_results(first, tmp_path):
    (record, _), serial = first, bench.run("gcept", "synthetic", settings=SETTINGS, out=tmp_path, pictures=False)
    assert list(record.folder.parent.glob("gcept-*")) == [record.folder]
    assert record.training.facts == serial.training.facts | {"processes": 2}
    assert record.metrics == pytest.approx(serial.metrics, abs=0.01)
    head = "seg_head.weight"
    np.testing.assert_allclose(weights_of(record)[head], weights_of(serial)[head], atol=1e-3)


def test_a_cached_training_ends_every_rank_and_the_script_makes_one_record_too(first, tmp_path):
    record, cache = first
    again = record_of(torchrun(SCRIPT, GCEPT, tmp_path, cache))
    assert list(tmp_path.glob("gcept-*")) == [again.folder]
    assert (again.stages["training"].cached, again.metrics) == (True, record.metrics)


def test_a_killed_rank_ends_the_other_and_training_carries_on_to_the_same_weights(first, tmp_path):
    (script := tmp_path / "dying_once.py").write_text(DYING_ONCE)
    done = torchrun(["--max-restarts=1", script], GCEPT, tmp_path / "runs", tmp_path / "cache")
    assert "Carrying on after step 5" in done.stderr or "Carrying on after step 4" in done.stderr, done.stderr
    assert done.returncode == 0, done.stderr
    resumed = bench.load_record(json.loads(done.stdout.splitlines()[-1])["folder"])
    np.testing.assert_equal(weights_of(resumed), weights_of(first[0]))


def test_rank_one_fits_half_the_scans_and_a_diverging_loss_stops_both_with_one_message(tmp_path):
    (script := tmp_path / "head_start.py").write_text(HEAD_START)
    done = torchrun([script], [*GCEPT, "--set=method.training.rate=1e9"], tmp_path / "runs", tmp_path / "cache")
    assert (done.returncode, done.stderr.count("error: Training diverged")) == (1, 1), done.stderr
    assert done.stderr.count("geometry reused") == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "treegs"], "this run of 'treegs' has none"),
        ([*GCEPT, "--set=method.training.batch=1"], "method.training.batch=1"),
    ],
)
def test_what_cannot_be_shared_is_refused_once_before_any_work(tmp_path, options, message):
    done = torchrun(MODULE, options, tmp_path / "runs", tmp_path / "cache")
    assert (done.returncode, done.stdout, done.stderr.count(message)) == (1, "", 1), done.stderr
    assert not list(tmp_path.iterdir())
