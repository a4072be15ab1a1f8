"""How TreeGaussian's time and memory grow when one thing grows tenfold, on one thread.

Memory is the most that Python, NumPy and numba hold at once, in a second run. torch's own is not seen: it is a few rows
for each Gaussian.
"""

import tracemalloc
from dataclasses import replace

import pytest
import torch

import bench
from bench.methods.treegs.config import PRESETS
from bench.methods.treegs.method import TreeGaussian
from bench.store.cache import Cache
from benchmarks.balls import Balls
from benchmarks.timing import least_seconds, report, threads

BASE = Balls(gaussians=20_000, views=12, width=320, height=240, balls=8)
METHOD = TreeGaussian(PRESETS["default"].changed({"global_stage.steps": 120, "local_stage.steps": 60}))
MOST_GROWTH = 13

pytestmark = pytest.mark.benchmark(group="TreeGaussian at ten times the size")


def cost(work):
    """Seconds and megabytes."""
    seconds = least_seconds(work, rounds=1)
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak / 2**20


def check_growth(benchmark, base, tenfold):
    with threads(1):
        base()  # Compiles the kernels.
        (seconds, mb), (more_seconds, more_mb) = cost(base), benchmark.pedantic(cost, (tenfold,))
    report(benchmark, seconds=seconds, mb=mb, time_growth=more_seconds / seconds, memory_growth=more_mb / mb)
    assert more_seconds < MOST_GROWTH * seconds
    assert more_mb < MOST_GROWTH * mb


@pytest.mark.parametrize("field", ["gaussians", "views", pytest.param("balls", id="masks")])
def test_growth_of_the_method_stage(benchmark, tmp_path, field):
    cases = BASE, replace(BASE, **{field: 10 * getattr(BASE, field)})
    base, tenfold = (case.scene(Cache(tmp_path), torch.device("cpu")) for case in cases)
    check_growth(benchmark, lambda: METHOD.fit(base, 0), lambda: METHOD.fit(tenfold, 0))


def test_growth_of_a_whole_run_with_its_scenes(benchmark, tmp_path_factory, monkeypatch):
    settings = {"priors": "oracle", "data.size": "tiny", "geometry.steps": 20, "method.cascade": "whole"}
    settings |= {"method.global_stage.steps": 60, "method.local_stage.steps": 30, "method.clusters.roots": 8}

    def run(scenes):
        monkeypatch.setenv("BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        options = {"device": "cpu", "out": tmp_path_factory.mktemp("runs"), "pictures": False}
        assert (
            len(bench.run("treegs", "synthetic", settings=settings | {"data.scenes": scenes}, **options).scenes)
            == scenes
        )

    check_growth(benchmark, lambda: run(1), lambda: run(10))
