"""A whole render and its gradient, beside the same with a scalar per-pixel loop on one thread."""

import time

import pytest
import torch

from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.splat.config import ScanFitConfig
from bench.splat.render import render
from bench.splat.scan_fit import fit_scan
from benchmarks import scalar_rasteriser
from benchmarks.timing import ALL_THREADS, least_seconds, report, threads


@pytest.fixture(scope="module", params=["3dgs", "2dgs"])
def scene(request):
    """Fitted Gaussians, about as many to a pixel as the default fit leaves, and a view of 384 x 288."""
    dataset = Synthetic(SyntheticConfig(scan=True))
    capture, config = dataset.capture("scene0"), ScanFitConfig(kind=request.param, cell=0.005, steps=100, max_side=384)
    fitted = fit_scan(capture, dataset.normals("scene0"), config, torch.device("cpu"))
    return fitted.gaussians, capture.views[0].camera


@pytest.mark.benchmark(group="rasteriser, forward and backward, one thread", timer=time.process_time)
def test_rasteriser(benchmark, scene, monkeypatch):
    gaussians, camera = scene[0].map(lambda values: values.clone().requires_grad_()), scene[1]
    d_image = torch.randn(3, camera.height, camera.width, generator=torch.Generator().manual_seed(0))

    def draw():
        return render(gaussians, camera).image

    def differentiate():
        image = draw()
        return image.detach(), torch.autograd.grad(image, list(vars(gaussians).values()), d_image)

    with threads(ALL_THREADS):
        threaded = least_seconds(differentiate, 20, time.perf_counter)
    with threads(1):
        image, gradients = benchmark.pedantic(differentiate, rounds=20)
        forward = least_seconds(draw, 20)
        monkeypatch.setattr("bench.splat.render.composite", scalar_rasteriser.composite)
        peer_image, peer_gradients = differentiate()
        peer_forward, peer = least_seconds(draw, 5), least_seconds(differentiate, 5)

    ours = benchmark.stats["min"]
    error = float((image - peer_image).norm() / peer_image.norm())
    gradient_error = max(float((a - b).norm() / b.norm()) for a, b in zip(gradients, peer_gradients, strict=True))
    report(benchmark, gaussians=len(gaussians), relative_error=error, relative_gradient_error=gradient_error)
    report(
        benchmark, forward_ms=1e3 * forward, peer_forward_ms=1e3 * peer_forward, forward_ratio=peer_forward / forward
    )
    report(benchmark, ms=1e3 * ours, peer_ms=1e3 * peer, ratio=peer / ours)
    report(benchmark, threads=ALL_THREADS, threaded_ms=1e3 * threaded, threaded_ratio=peer / threaded)
    assert error < 1e-4
    assert gradient_error < 1e-2
