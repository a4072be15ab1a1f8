"""GCept's stages on scans of the sizes of ScanNet's and ScanNet++'s, on all threads.

BENCH_SIZE (default 1) scales points and wall area alike. It leaves the number of views alone: a view takes in the same
share of a smaller room, and a wall seen from only one side is fitted in colours that suit no other.
"""

import os
from dataclasses import replace

import numpy as np
import pytest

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

SIZE = float(os.environ.get("BENCH_SIZE", 1))
TASK = Task("semantic", tuple(map(str, range(100))))

pytestmark = pytest.mark.benchmark(group="scans of real size")


@pytest.fixture(autouse=True)
def all_threads():
    with threads(ALL_THREADS):
        yield


def scan_of(size, points, views):
    capture, normals = room_scan(np.multiply(size, SIZE**0.5), round(SIZE * points), views)
    return *capture.split(8), normals


def measured(benchmark, stage, work):
    """Every stage ends with its result on the CPU, so none leaves work queued on a GPU."""
    result, cost = measure(work)
    figures = {name: getattr(cost, name) for name in ("seconds", "peak_rss_mb", "peak_vram_mb")}
    report(benchmark, **{f"{stage}_{name}": value for name, value in figures.items() if value is not None})
    return result


def warmed_up(config, device):
    """An untrained network, which costs what a trained one does, with every kernel compiled."""
    capture, normals = room_scan((1, 1, 1), 2000, 2)
    network = TrainedNetwork(build_network(config, TASK, seed=0).to(device), config, TASK, {})
    network.fit(
        Scan(capture.points, normals, fit_scan(capture, normals, config.geometry.changed({"steps": 10}), device))
    )
    return network


def check_fit(benchmark, fitted, capture, withheld, normals, config, device):
    unfitted = fit_scan(replace(capture, views=capture.views[:1]), normals, config.changed({"steps": 0}), device)
    before, after = (mean_psnr(scan.gaussians.to(device), withheld, config.max_side) for scan in (unfitted, fitted))
    report(benchmark, device=str(device), points=len(normals), gaussians=len(fitted.gaussians), steps=config.steps)
    report(benchmark, unfitted_withheld_psnr=before, withheld_psnr=after)
    assert after > before + 3


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_fit_of_scannets_size(benchmark, device, preset):
    if preset == "paper" and device.type == "cpu":
        pytest.skip("30,000 steps are meant for a GPU; set BENCH_DEVICE=cuda")
    capture, withheld, normals = scan_of((6, 5, 2.6), points=150_000, views=80)
    config = PRESETS[preset].geometry.changed({"max_side": WIDTH})
    warmed_up(PRESETS["default"], device)
    fitted = benchmark.pedantic(measured, (benchmark, "fit", lambda: fit_scan(capture, normals, config, device)))
    check_fit(benchmark, fitted, capture, withheld, normals, config, device)


def test_a_scan_of_scannetpps_size(benchmark, device):
    capture, withheld, normals = scan_of((10, 8, 3), points=2_000_000, views=160)
    config = PRESETS["default"]
    network = warmed_up(config, device)

    def stages():
        fitted = measured(benchmark, "fit", lambda: fit_scan(capture, normals, config.geometry, device))
        scan, rng = Scan(capture.points, normals, fitted), np.random.default_rng(0)
        cloud = input_of(scan, config).cloud
        chosen = measured(benchmark, "sampling", lambda: Cells(cloud.positions, config.cell).sample(rng, cloud.weights))
        report(benchmark, voxels=len(chosen))
        return fitted, measured(benchmark, "inference", lambda: network.fit(scan))

    fitted, model = benchmark.pedantic(stages)
    check_fit(benchmark, fitted, capture, withheld, normals, config.geometry, device)
    assert len(model.ranked) == len(normals)
