"""A submanifold convolution of 100k voxels, with its neighbour table, beside spconv's CPU build. One thread each."""

import time

import pytest

from bench.nets.sparse.layers import SubmanifoldConv
from bench.nets.sparse.sites import Sites
from bench.nets.sparse.spconv import convolve_with_spconv
from benchmarks.timing import least_seconds, report, threads
from tests.nets.scenes import surface_voxels


@pytest.mark.benchmark(group="submanifold convolution, one thread", timer=time.process_time)
@pytest.mark.parametrize("channels", [32, 64, 128, 256])
def test_submanifold_forward(benchmark, channels):
    pytest.importorskip("spconv", reason="the peer, spconv 2.3.8, is missing; build it from its source")
    layer, voxels = SubmanifoldConv(channels, channels).requires_grad_(False), surface_voxels(100_000, channels)

    def ours():
        return layer(voxels.features, Sites(voxels.grid, voxels.batch))

    def spconv():
        return convolve_with_spconv(voxels.features, layer.weight, Sites(voxels.grid, voxels.batch))

    with threads(1):
        error = float((ours() - spconv()).abs().max())
        benchmark.pedantic(ours, rounds=3)
        seconds, peer = benchmark.stats["min"], least_seconds(spconv)
    report(benchmark, ms=1e3 * seconds, peer_ms=1e3 * peer, ratio=peer / seconds, largest_error=error)
    assert error < 1e-4
