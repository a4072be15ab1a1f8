"""Denoising a cluster of 20,000 Gaussians, beside equation 7 as a dense matrix, on one thread."""

import numpy as np
import pytest
import torch

from bench.methods.treegs import denoising
from bench.methods.treegs.config import PRESETS
from benchmarks.timing import least_seconds, report, threads

POINTS, STRAYS, ROWS = 20_000, 200, 64


def dense_strengths(positions, features, reaches, sigmas):
    """In single precision, by matrix products, and a few rows at a time so that they stay in the CPU's cache."""
    spaces = [torch.from_numpy(points - points.mean(axis=0)) for points in (positions, features)]
    norms = [points.square().sum(dim=1) for points in spaces]
    sums = []
    for start in range(0, len(positions), ROWS):
        rows = slice(start, start + ROWS)
        apart, unlike = (
            torch.addmm(n, p[rows], p.T, alpha=-2).add_(n[rows, None]) for p, n in zip(spaces, norms, strict=True)
        )
        linked = (apart < reaches[0] ** 2) & (unlike < reaches[1] ** 2)
        links = apart.mul_(-0.5 / sigmas[0] ** 2).exp_().add_(unlike.mul_(-0.5 / sigmas[1] ** 2).exp_())
        sums.append(links.mul_(linked).sum(dim=1))
    return torch.cat(sums).numpy()


def cluster():
    """The surface of an egg, whose features drift across it, and strays far around it."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(POINTS, 3))
    positions = (0.1, 0.07, 0.07) * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    positions += rng.normal(0, 0.0005, (POINTS, 3))
    positions[:STRAYS] = rng.normal(0, 0.3, (STRAYS, 3))
    features = positions @ rng.normal(0, 0.3, (3, 6)) + rng.normal(0, 0.02, (POINTS, 6))
    return positions.astype(np.float32), features.astype(np.float32)


@pytest.mark.benchmark(group="denoising 20,000 Gaussians")
@pytest.mark.parametrize("preset", PRESETS)
def test_denoising_against_the_dense_matrix(benchmark, monkeypatch, preset):
    """Both find their thresholds and restore their box by the same code."""
    positions, features = cluster()

    def denoise():
        return denoising.denoise(positions, features, PRESETS[preset].denoise)

    with threads(1):
        kept, seconds = benchmark.pedantic(denoise, rounds=3, warmup_rounds=1), least_seconds(denoise)
        monkeypatch.setattr(denoising, "connection_strengths", dense_strengths)
        dense_kept, dense_seconds = denoise(), least_seconds(denoise, rounds=1)
    report(
        benchmark,
        dropped=int((~kept).sum()),
        seconds=seconds,
        dense_seconds=dense_seconds,
        times_faster=dense_seconds / seconds,
    )
    assert np.array_equal(kept, dense_kept)
    assert not kept.all()
    assert dense_seconds >= 10 * seconds
