"""Forward, loss and backward on one thread, beside the time that the step's matrix products need at torch's rate."""

import math
import time

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.nets.backbones import Segmenter, build_backbone
from bench.nets.config import PTV3_PRESETS, SPUNET_PRESETS
from bench.nets.losses import segmentation_loss
from benchmarks.timing import least_seconds, report, threads
from tests.nets.scenes import surface_voxels


def attention_flops(queries, keys, *_, **__):
    """Given their shapes."""
    return 4 * math.prod(queries) * keys[2]


# Torch does not count these. The scores that its backward pass computes again are no part of the floor.
ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention_flops,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda d_outputs, *shapes, **_: 2 * attention_flops(*shapes)
    ),
}


def product_flops(step, monkeypatch):
    """Without our kernels, every product passes through torch."""
    monkeypatch.setattr("bench.nets.sparse.convolve._has_kernels", lambda _: False)
    with FlopCounterMode(display=False, custom_mapping=ATTENTION) as counter:
        step()
    return counter.get_total_flops()


def gemm_rate(side=1024):
    matrix = torch.randn(side, side)
    return 2 * side**3 / least_seconds(lambda: matrix @ matrix, 10)


@pytest.mark.benchmark(group="training step, one thread", timer=time.process_time)
@pytest.mark.parametrize(("preset", "count"), [("default", 25_000), ("paper", 10_000)])
@pytest.mark.parametrize("presets", [PTV3_PRESETS, SPUNET_PRESETS], ids=["ptv3", "spunet"])
def test_training_step(benchmark, presets, preset, count, monkeypatch):
    model, voxels = Segmenter(build_backbone(presets[preset], 6), 20), surface_voxels(count)
    labels = torch.randint(20, (count,))

    def step():
        model.zero_grad()
        loss = segmentation_loss(model(voxels), labels, lovasz=True)
        loss.backward()
        return loss

    with threads(1):
        assert benchmark.pedantic(step, rounds=2, warmup_rounds=1).isfinite()
        seconds, rate = benchmark.stats["min"], gemm_rate()
    flops = product_flops(step, monkeypatch)
    report(
        benchmark, seconds=seconds, gflop=flops / 1e9, gemm_gflops=rate / 1e9, times_the_floor=seconds * rate / flops
    )
