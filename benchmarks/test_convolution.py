"""Sparse convolution against spconv's CPU build, and training steps against plain matrix products. One thread each."""

import time

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.nets.backbones import Segmenter, build_backbone
from bench.nets.config import PTV3_PRESETS, SPUNET_PRESETS
from bench.nets.losses import segmentation_loss
from bench.nets.sparse.layers import SubmanifoldConv
from bench.nets.sparse.sites import Sites
from bench.nets.sparse.spconv import convolve_with_spconv
from tests.nets.scenes import surface_voxels


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def ours(layer, voxels):
    return layer(voxels.features, Sites(voxels.grid, voxels.batch))


def spconv(layer, voxels):
    pytest.importorskip("spconv")
    return convolve_with_spconv(voxels.features, layer.weight, Sites(voxels.grid, voxels.batch))


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("convolve", [ours, spconv])
@pytest.mark.parametrize("channels", [32, 64, 128, 256])
def test_submanifold_forward(benchmark, channels, convolve):
    benchmark.group = f"submanifold convolution with its table, 100k voxels, {channels} channels"
    layer, voxels = SubmanifoldConv(channels, channels).requires_grad_(False), surface_voxels(100_000, channels)
    result = benchmark.pedantic(convolve, (layer, voxels), rounds=3, warmup_rounds=1)
    torch.testing.assert_close(result, ours(layer, voxels), rtol=0, atol=1e-4)


def product_flops(step, model):
    """Counted in float64 with attention written out, where every product passes through torch."""
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        step(model.double())
    return counter.get_total_flops()


def gemm_rate(side=1024):
    matrix, seconds = torch.randn(side, side), []
    for _ in range(10):
        start = time.process_time()
        matrix @ matrix
        seconds.append(time.process_time() - start)
    return 2 * side**3 / min(seconds)


@pytest.mark.benchmark(group="training step", timer=time.process_time)
@pytest.mark.parametrize(("preset", "count"), [("default", 25_000), ("paper", 10_000)])
@pytest.mark.parametrize("presets", [PTV3_PRESETS, SPUNET_PRESETS], ids=["ptv3", "spunet"])
def test_training_step(benchmark, presets, preset, count):
    model, voxels = Segmenter(build_backbone(presets[preset], 6), 20), surface_voxels(count)
    labels = torch.randint(20, (count,))

    def step(model):
        model.zero_grad()
        loss = segmentation_loss(model(voxels), labels, lovasz=True)
        loss.backward()
        return loss

    assert benchmark.pedantic(step, (model,), rounds=3, warmup_rounds=1).isfinite()
    flops, rate = product_flops(step, model), gemm_rate()
    print(
        f"\n{flops / 1e9:.1f} GFLOP at {rate / 1e9:.0f} GFLOP/s: {benchmark.stats['min'] * rate / flops:.1f}x the floor"
    )
