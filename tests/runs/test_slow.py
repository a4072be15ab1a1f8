"""Checks at full size."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from tests.cli.test_commands import RUN, TINY

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("scale", "least"), [("whole", 0.85), ("part", 0.6)])
def test_exact_priors_on_the_default_scene(tmp_path, scale, least):
    options = {"protocol": "lerf-3d-visible", "scale": scale, "settings": {"priors": "oracle"}, "out": tmp_path}
    assert bench.run("treegs", "synthetic", **options).groups[scale]["miou"] > least


def test_newly_compiled_kernels_give_the_same_metrics_as_cached_ones(tmp_path, monkeypatch):
    command = [Path(sys.executable).with_name("bench"), *RUN, *TINY, "--json", "--out", tmp_path]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    results = []
    for cache in ("first", "second"):
        monkeypatch.setenv("BENCH_CACHE", str(tmp_path / cache))
        result = json.loads(subprocess.check_output(command))
        results.append((result["metrics"], result["details"]["scene0"]["facts"]["psnr"]))
    assert results[0] == results[1]
