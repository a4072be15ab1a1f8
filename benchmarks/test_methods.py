"""The method stage of every open-vocabulary method at its defaults, on a small scene and a large one, on one thread.

The sample scene needs its masks in the stage cache, or takes long to make them.
"""

import pytest

from bench.runs.catalog import METHODS
from benchmarks.test_feature_learning import Case
from benchmarks.timing import least_seconds, report, threads

NAMES = [name for name, entry in METHODS.items() if not entry.is_trained and name != "external"]
TINY = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 300}


@pytest.mark.benchmark(group="method stages")
@pytest.mark.parametrize("name", NAMES)
def test_method(benchmark, name, tmp_path, users_cache, sample_data):
    small = Case("synthetic", None, "scene0", None, "whole", TINY, tmp_path).scene
    large = Case("lerf_ovs", sample_data / "photos", "kitchen", None, "whole", {}, tmp_path).scene
    method = METHODS[name].build(METHODS[name].config("default"))
    with threads(1):
        small_seconds = least_seconds(lambda: method.fit(small, 0), rounds=2)  # The first loads the kernels.
        large_seconds = benchmark.pedantic(least_seconds, (lambda: method.fit(large, 0), 1))
    report(benchmark, small_gaussians=len(small.gaussians), small_seconds=small_seconds)
    report(benchmark, large_gaussians=len(large.gaussians), large_seconds=large_seconds)
