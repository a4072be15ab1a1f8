"""GCept's stages on scans of the sizes of ScanNet's and ScanNet++'s, on all threads.

BENCH_DEVICE is the device (default cpu). BENCH_SIZE (default 1) scales points, wall area and views alike.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.methods.gcept.config import PRESETS
from bench.methods.gcept.inputs import input_of
from bench.methods.gcept.network import TrainedNetwork, build_network
from bench.methods.trained import Scan, Task
from bench.nets.training.sampling import Cells
from bench.splat.fit import mean_psnr
from bench.splat.scan_fit import fit_scan
from bench.store.cost import measure
from benchmarks.rooms import WIDTH, room_scan
from benchmarks.timing import ALL_THREADS, report, threads

DEVICE, SIZE = torch.device(os.environ.get("BENCH_DEVICE", "cpu")), float(os.environ.get("BENCH_SIZE", 1))
TASK = Task("semantic", tuple(map(str, range(100))))

pytestmark = pytest.mark.benchmark(group=f"scans of real size, on {DEVICE}")


@pytest.fixture(autouse=True)
def all_threads():
    with threads(ALL_THREADS):
        yield


def scan_of(size, points, views):
    capture, normals = room_scan(np.multiply(size, SIZE**0.5), round(SIZE * points), max(16, round(SIZE * views)))
    return *capture.split(8), normals


def measured(benchmark, stage, work):
    """Every stage ends with its result on the CPU, so none leaves work queued on a GPU."""
    result, cost = measure(work)
    figures = {name: getattr(cost, name) for name in ("seconds", "peak_rss_mb", "peak_vram_mb")}
    report(benchmark, **{f"{stage}_{name}": value for name, value in figures.items() if value is not None})
    return result


def warmed_up(config):
    """An untrained network, which costs what a trained one does, with every kernel compiled."""
    capture, normals = room_scan((1, 1, 1), 2000, 2)
    network = TrainedNetwork(build_network(config, TASK, seed=0).to(DEVICE), config, TASK, {})
    network.fit(
        Scan(capture.points, normals, fit_scan(capture, normals, config.geometry.changed({"steps": 10}), DEVICE))
    )
    return network


def check_fit(benchmark, fitted, capture, withheld, normals, config):
    unfitted = fit_scan(replace(capture, views=capture.views[:1]), normals, config.changed({"steps": 0}), DEVICE)
    before, psnr, withheld_psnr = (
        mean_psnr(scan.gaussians.to(DEVICE), views, config.max_side)
        for scan, views in ((unfitted, capture.views[:8]), (fitted, capture.views[:8]), (fitted, withheld))
    )
    report(benchmark, points=len(normals), gaussians=len(fitted.gaussians), steps=config.steps)
    report(benchmark, unfitted_psnr=before, fitted_psnr=psnr, withheld_psnr=withheld_psnr)
    assert psnr > before + 3


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_fit_of_scannets_size(benchmark, preset):
    if preset == "paper" and DEVICE.type == "cpu":
        pytest.skip("30,000 steps are meant for a GPU; set BENCH_DEVICE=cuda")
    capture, withheld, normals = scan_of((6, 5, 2.6), points=150_000, views=80)
    config = PRESETS[preset].geometry.changed({"max_side": WIDTH})
    warmed_up(PRESETS["default"])
    fitted = benchmark.pedantic(measured, (benchmark, "fit", lambda: fit_scan(capture, normals, config, DEVICE)))
    check_fit(benchmark, fitted, capture, withheld, normals, config)


def test_a_scan_of_scannetpps_size(benchmark):
    capture, withheld, normals = scan_of((10, 8, 3), points=2_000_000, views=160)
    config = PRESETS["default"]
    network = warmed_up(config)

    def stages():
        fitted = measured(benchmark, "fit", lambda: fit_scan(capture, normals, config.geometry, DEVICE))
        scan, rng = Scan(capture.points, normals, fitted), np.random.default_rng(0)
        cloud = input_of(scan, config).cloud
        chosen = measured(benchmark, "sampling", lambda: Cells(cloud.positions, config.cell).sample(rng, cloud.weights))
        report(benchmark, voxels=len(chosen))
        return fitted, measured(benchmark, "inference", lambda: network.fit(scan))

    fitted, model = benchmark.pedantic(stages)
    check_fit(benchmark, fitted, capture, withheld, normals, config.geometry)
    assert len(model.ranked) == len(normals)
