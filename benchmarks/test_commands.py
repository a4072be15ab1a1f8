"""Whole commands, as a user waits for them, and a text query on a loaded scene.

The large cases use the sample data, and take its priors and Gaussians from the stage cache, or long to make them.
"""

import os
import shlex
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

import bench
from benchmarks.timing import least_seconds, report

ROOT = Path(__file__).parents[1]
PROGRAM = Path(sys.executable).with_name("bench")
TINY = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 300}
TINY_OPTIONS = " ".join(f"--set {key}={value}" for key, value in TINY.items())
TINY_RUN = f"run --method treegs --dataset synthetic {TINY_OPTIONS}"
SMALL = {
    "help": "--help",
    "list": "list",
    "cache": "cache",
    "doctor": "doctor",
    "data check": "data check --dataset scannet --data {golden}/scannet/data",
    "score": "score --dataset lerf_ovs --protocol lerf-3d --data {golden}/lerf_ovs/data "
    "--predictions {golden}/lerf_ovs/predictions",
    "table": "table treegs-table-1 --out {run}/..",
    "report": "report --out {run}/.. --to {new}",
    "pack": "pack {new}.jsonl.xz --out {run}/..",
    "compare": "compare {run} {run}",
    "run": TINY_RUN,
    "ablate": f"ablate treegs-table-4 {TINY_OPTIONS} --dataset synthetic --dry-run",
    "export": "export --dataset synthetic --set data.size=tiny --out {new}",
    "select": "select {run} mug --export {new}.ply",
    "view": "view {run} --port 0",
    "check": "check treelift",
    "conform": "conform treelift",
}
LARGE = {
    "cache": "cache",
    "data check": "data check --dataset scannet --data {data}/rooms --set data.split=all",
    "score": "score --dataset lerf_ovs --protocol lerf-3d --data {data}/photos --scene kitchen "
    "--predictions {run}/predictions",
    "table": "table treegs-table-1 --out {records}",
    "report": "report --out {records} --to {new}",
    "pack": "pack {new}.jsonl.xz --out {records}",
    "compare": "compare {run} {run}",
    "run": "run --method treelift --dataset lerf_ovs --data {data}/photos --scene kitchen",
    "ablate": "ablate treelift --dataset lerf_ovs --data {data}/photos --dry-run",
    "export": "export --dataset scannet --data {data}/rooms --scene scene9200_00 --out {new}",
    "select": "select {run} bulldozer --export {new}.ply",
    "view": "view {run} --port 0",
}
WITH_TORCH = {"doctor", "run", "ablate", "export", "select", "view", "check", "conform"}


def command(line, folder, places=None, **variables):
    """Its output. A viewer is stopped once it has given its address."""
    places = {"golden": ROOT / "tests" / "golden", "records": ROOT / "reports" / "records", **(places or {})}
    words = [word.format(**places, new=time.time_ns()) for word in shlex.split(line)]
    options = {"cwd": folder, "env": os.environ | variables, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([PROGRAM, *words], text=True, **options) as process:
        output = []
        for text in process.stdout:
            output.append(text)
            if text.startswith("Open http"):
                process.kill()
                return "".join(output)
    assert process.returncode == 0, "".join(output[-20:])
    return "".join(output)


def time_command(benchmark, name, line, folder, **places):
    """The first call fills the caches."""
    imports = command(line, folder, places, PYTHONPROFILEIMPORTTIME="1")
    benchmark.pedantic(command, (line, folder, places), rounds=2)
    report(benchmark, seconds=benchmark.stats["min"])
    assert any(text.split("|")[-1].strip() == "torch" for text in imports.splitlines()) == (name in WITH_TORCH)


@pytest.fixture(scope="module")
def small_run(tmp_path_factory):
    return bench.run("treegs", "synthetic", settings=TINY, out=tmp_path_factory.mktemp("runs")).folder


@pytest.mark.parametrize("name", SMALL)
def test_small(benchmark, tmp_path, small_run, name):
    time_command(benchmark, name, SMALL[name], tmp_path, run=small_run)


@pytest.mark.usefixtures("users_cache")
@pytest.mark.parametrize("name", LARGE)
def test_large(benchmark, tmp_path, sample_data, name):
    run = bench.run("treelift", "lerf_ovs", data=sample_data / "photos", scenes="kitchen", out=tmp_path).folder
    time_command(benchmark, name, LARGE[name], tmp_path, run=run, data=sample_data)


def test_a_second_run_compiles_nothing(tmp_path):
    first, second = ({"BENCH_CACHE": str(tmp_path / name), "NUMBA_DEBUG_CACHE": "1"} for name in "ab")
    command(TINY_RUN, tmp_path, **first)
    log = command(TINY_RUN, tmp_path, **second)
    assert "data loaded" in log
    assert "data saved" not in log


@pytest.mark.usefixtures("users_cache")
def test_selecting_again(benchmark, sample_data, tmp_path):
    def select(text):
        command(f"select {{data}}/photos/kitchen '{text}' --export {{new}}.ply", tmp_path, {"data": sample_data})

    select("bulldozer")
    benchmark.pedantic(select, ("bulldozer",), rounds=2)
    new = least_seconds(lambda: select(f"bulldozer {time.time_ns() % 999}"), 1, time.time)
    report(benchmark, known_text_seconds=benchmark.stats["min"], new_text_seconds=new)


@pytest.mark.usefixtures("users_cache")
def test_text_query(benchmark, sample_data, tmp_path):
    record = bench.run("treegs", "lerf_ovs", data=sample_data / "tabletop", scenes="breakfast", out=tmp_path)
    scene, numbers = bench.SavedScene(record, "breakfast"), count(time.time_ns() % 10**6)
    new = least_seconds(lambda: scene.select(f"mug {next(numbers)}"), rounds=4, clock=time.perf_counter)
    assert benchmark(scene.select, "mug").any()
    report(benchmark, new_text_seconds=new, known_text_seconds=benchmark.stats["min"])
