import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bench
from bench.runs.spread.processes import Processes
from tests.runs.spread.helpers import TINY, command, essence, faulty_method, wait_for


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_killed_worker_loses_only_its_own_job(tmp_path):
    executor, before = Processes(2, "cpu"), psutil.Process().children()
    jobs = ["print('last words', flush=True) or __import__('signal').raise_signal(9)"] + [
        "__import__('os').getpid()"
    ] * 6
    with executor.opened(tmp_path, ""):
        killed, *others = sorted(executor.map(eval, jobs, "wave"), key=lambda ending: ending.index)
        assert ("was killed" in killed.fault, killed.log.read_text()) == (True, "last words\n")
    workers = {ending.result for ending in others}
    assert (len(workers) <= 2, {None, os.getpid()} & workers) == (True, set())
    assert not workers & {child.pid for child in psutil.Process().children() if child not in before}


@pytest.mark.parametrize(("visible", "expected"), [("", ["0", "1", "0"]), ("5,3", ["5", "3", "5"])])
def test_workers_take_the_visible_gpus_in_turn(tmp_path, monkeypatch, visible, expected):
    executor = Processes(3, "cpu")
    executor.kind = "cuda"
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with executor.opened(tmp_path, ""):
        given = {end.index: end.result for end in executor.map(os.getenv, ["CUDA_VISIBLE_DEVICES"] * 3, "wave")}
    assert given == dict(enumerate(expected))


def test_a_killed_parent_takes_its_workers_and_their_commands_with_it(tmp_path):
    script = f"""
import functools, pathlib, subprocess
from bench.runs.spread.worker import Worker
worker, call = Worker({{}}), functools.partial(subprocess.call, start_new_session=True)
worker.connection.send((call, ["sleep", "600"], pathlib.Path({str(tmp_path / "log")!r})))
worker.connection.recv()
"""
    with psutil.Popen([sys.executable, "-c", script]) as parent:
        wait_for(lambda: any(child.name() == "sleep" for child in parent.children(recursive=True)))
        children = parent.children(recursive=True)
        parent.kill()
    wait_for(lambda: all(map(is_gone, children)), 20)


@pytest.mark.slow
def test_processes_give_the_serial_run_after_a_kill_and_after_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "spread"))
    method = faulty_method(tmp_path, monkeypatch, "time.sleep(600) if seed else signal.raise_signal(9)")
    options = {"settings": TINY, "out": tmp_path / "runs"}
    broken = bench.run(method, "synthetic", jobs=2, **options)
    ((lost, reason),) = broken.failed.items()
    assert ("was killed" in reason, len(broken.scenes), broken.metrics) == (True, 1, {})
    assert "last words" in (broken.folder / f"{lost}.error.txt").read_text()

    (tmp_path / "mark").rmdir()
    arguments = [*command(method, tmp_path / "runs"), "--jobs", "2", "--seed", "1"]
    with psutil.Popen(arguments, stderr=subprocess.PIPE, start_new_session=True) as parent:
        wait_for((tmp_path / "mark").exists)
        children = parent.children(recursive=True)
        os.killpg(parent.pid, signal.SIGINT)
        assert b"Traceback" not in parent.communicate(timeout=60)[1]
    wait_for(lambda: all(map(is_gone, children)), 20)

    mended = bench.run(method, "synthetic", jobs=2, **options)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "serial"))
    serial = bench.run(method, "synthetic", **options)
    assert (mended.metrics, essence(mended)[1:]) == (serial.metrics, essence(serial)[1:])


@pytest.mark.slow
def test_the_manuals_example_works(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "scaling.md").read_text(encoding="utf-8")
    (tmp_path / "example.py").write_text(*re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert "'miou': 0." in subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)
