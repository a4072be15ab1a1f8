"""GCept's fit of one room on one thread, with its quality."""

import time

import numpy as np
import pytest
import torch

from bench.datasets.scannet.dataset import ScanNet, ScanNetConfig
from bench.splat.config import ScanFitConfig
from bench.splat.fit import mean_psnr
from bench.splat.scan_fit import fit_scan
from benchmarks.timing import report, threads


@pytest.mark.benchmark(group="fitting a scan, one thread", timer=time.process_time)
@pytest.mark.parametrize("changes", [{"steps": 0}, {}, {"normal_weight": 0}, {"kind": "3dgs"}], ids=str)
def test_fit(benchmark, sample_data, changes):
    dataset = ScanNet(sample_data / "rooms", ScanNetConfig(split="train"))
    name = dataset.scene_names()[1]
    (capture, held_out), normals = dataset.capture(name).split(8), dataset.normals(name)
    config, cpu = ScanFitConfig().changed(changes), torch.device("cpu")
    fit_scan(capture, normals, config.changed({"steps": 10}), cpu)  # Compiles the kernels.
    with threads(1):
        fitted = benchmark.pedantic(fit_scan, (capture, normals, config, cpu))
    cosines = np.abs((fitted.gaussians.normals.numpy()[fitted.of_point] * normals).sum(axis=1))
    psnr = mean_psnr(fitted.gaussians, held_out, config.max_side)
    degrees = float(np.degrees(np.arccos(min(1, np.median(cosines)))))
    report(benchmark, seconds=benchmark.stats["min"], psnr=psnr, normal_error_degrees=degrees)
    assert psnr > 20
