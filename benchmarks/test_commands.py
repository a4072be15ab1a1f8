"""Whole commands, as a user waits for them, and a text query on a loaded scene."""

import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

import bench
from benchmarks.timing import least_seconds, report

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / "tests" / "golden" / "lerf_ovs"
TINY = ["--set", "data.size=tiny", "--set", "priors=oracle", "--set", "geometry.steps=300"]
COMMANDS = {
    "help": ["--help"],
    "list": ["list"],
    "score": [
        "score",
        "--dataset",
        "lerf_ovs",
        "--protocol",
        "lerf-3d",
        "--data",
        GOLDEN / "data",
        "--predictions",
        GOLDEN / "predictions",
    ],
    "table": ["table", "treegs-table-1", "--out", ROOT / "reports" / "records"],
    "cached-run": ["run", "--method", "treegs", "--dataset", "synthetic", *TINY],
    "doctor": ["doctor"],
    "cache": ["cache"],
    "data-check": ["data", "check", "--dataset", "scannet", "--data", GOLDEN.with_name("scannet") / "data"],
}


def command(arguments, folder, **variables):
    program = Path(sys.executable).with_name("bench")
    return subprocess.run(
        [program, *arguments], cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_command(benchmark, tmp_path, name):
    imports = command(COMMANDS[name], tmp_path, PYTHONPROFILEIMPORTTIME="1").stderr
    benchmark.pedantic(command, (COMMANDS[name], tmp_path), rounds=3)
    imports_torch = any(line.split("|")[-1].strip() == "torch" for line in imports.splitlines())
    report(benchmark, seconds=benchmark.stats["min"], imports_torch=imports_torch)
    assert imports_torch == (name in ("cached-run", "doctor"))


def test_a_second_run_compiles_nothing(tmp_path):
    first, second = ({"BENCH_CACHE": str(tmp_path / name), "NUMBA_DEBUG_CACHE": "1"} for name in "ab")
    command(COMMANDS["cached-run"], tmp_path, **first)
    log = command(COMMANDS["cached-run"], tmp_path, **second).stdout
    assert "data loaded" in log
    assert "data saved" not in log


@pytest.mark.usefixtures("users_cache")
def test_selecting_again(benchmark, sample_data, tmp_path):
    """The capture's fit is in the stage cache, or takes long to make."""
    arguments, numbers = ["select", sample_data / "photos" / "bear", "--export", "bear.ply"], count(time.time_ns())
    command([*arguments, "bear statue"], tmp_path)
    benchmark.pedantic(command, ([*arguments, "bear statue"], tmp_path), rounds=2)
    new = least_seconds(lambda: command([*arguments, f"bear statue {next(numbers) % 999}"], tmp_path), 1, time.time)
    report(benchmark, known_text_seconds=benchmark.stats["min"], new_text_seconds=new)


@pytest.mark.usefixtures("users_cache")
def test_text_query(benchmark, sample_data, tmp_path):
    record = bench.run("treegs", "lerf_ovs", data=sample_data / "tabletop", scenes="breakfast", out=tmp_path)
    scene, numbers = bench.SavedScene(record, "breakfast"), count(time.time_ns() % 10**6)
    new = least_seconds(lambda: scene.select(f"mug {next(numbers)}"), rounds=4, clock=time.perf_counter)
    assert benchmark(scene.select, "mug").any()
    report(benchmark, new_text_seconds=new, known_text_seconds=benchmark.stats["min"])
