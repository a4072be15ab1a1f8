"""TreeGaussian's method stage on a generated case of a LERF scene's size, with exact masks.

BENCH_DEVICE is the device (default cpu). BENCH_SIZE (default 1) scales Gaussians and views alike.
"""

import os

import pytest

from bench.methods.treegs.config import PRESETS
from bench.methods.treegs.method import TreeGaussian
from bench.store.cache import Cache
from bench.store.cost import measure
from benchmarks.balls import SMALL_RADIUS, Balls
from benchmarks.timing import ALL_THREADS, report, threads

SIZE = float(os.environ.get("BENCH_SIZE", 1))


@pytest.mark.benchmark(group="a capture of real size")
def test_a_scene_of_lerfs_size(benchmark, tmp_path, device):
    case, cache = Balls(round(SIZE * 1_000_000), round(SIZE * 300), 986, 728), Cache(tmp_path)
    method, scene = TreeGaussian(PRESETS["default"]), case.scene(cache, device)
    with threads(ALL_THREADS):
        method.fit(Balls(2000, 4, 128, 96, balls=4).scene(cache, device), seed=0)  # Compiles the kernels.
        model, cost = benchmark.pedantic(measure, (lambda: method.fit(scene, seed=0),))

    ious, is_small = case.ious(scene, model), case.radii == SMALL_RADIUS
    costs = {name: getattr(cost, name) for name in ("seconds", "peak_rss_mb", "peak_vram_mb")}
    found = {"large_iou": ious[~is_small].mean(), "small_iou": ious[is_small].mean()}
    size = {"device": device.type, "gaussians": case.gaussians, "views": case.views}
    report(benchmark, **size, **costs, **found, least_iou=ious.min())
    assert cost.peak_rss_mb < 12_000
    assert ious.min() > 0.5
