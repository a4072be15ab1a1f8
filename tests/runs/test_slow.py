"""Checks at full size."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bench
from tests.cli.test_commands import RUN, TINY

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("scale", "least"), [("whole", 0.85), ("part", 0.6)])
def test_exact_priors_on_the_default_scene(tmp_path, scale, least):
    options = {"protocol": "lerf-3d-visible", "scale": scale, "settings": {"priors": "oracle"}, "out": tmp_path}
    assert bench.run("treegs", "synthetic", **options).groups[scale]["miou"] > least


def test_a_run_killed_in_each_stage_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    command = [Path(sys.executable).with_name("bench"), *RUN, *TINY, "--json", "--out", tmp_path]
    unbroken = json.loads(subprocess.check_output(command))
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    for stage in ("masks", "geometry", "method", "score"):
        with subprocess.Popen(command) as process:
            while not any((tmp_path / "cache" / stage).glob("*.lock")):
                assert process.poll() is None
                time.sleep(0.002)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert json.loads(subprocess.check_output(command))["metrics"] == unbroken["metrics"]


def test_newly_compiled_kernels_give_the_same_metrics_as_cached_ones(tmp_path, monkeypatch):
    command = [Path(sys.executable).with_name("bench"), *RUN, *TINY, "--json", "--out", tmp_path]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    results = []
    for cache in ("first", "second"):
        monkeypatch.setenv("BENCH_CACHE", str(tmp_path / cache))
        result = json.loads(subprocess.check_output(command))
        results.append((result["metrics"], result["details"]["scene0"]["facts"]["psnr"]))
    assert results[0] == results[1]
