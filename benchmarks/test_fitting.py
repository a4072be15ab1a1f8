"""The fast schedule, beside the standard schedule of 3DGS stopped as soon as its withheld views are as good.

Both use our rasteriser, the same first points and the same harmonics, on all threads. The ratio depends on the quality
asked for, so it is given for the default fit and for one a quarter as long.
"""

import os
import time
from typing import NamedTuple

import pytest
import torch

from bench.datasets.synthetic.dataset import Synthetic
from bench.scene.read import read_capture
from bench.splat.config import FIT_PRESETS, FitConfig
from bench.splat.fit import fit_gaussians, mean_psnr
from bench.splat.schedules import StandardSchedule
from benchmarks.timing import ALL_THREADS, report, threads

CPU, CONFIG = torch.device("cpu"), FitConfig()
PATIENCE = float(os.environ.get("BENCH_PATIENCE", 6))
"""The peer is also stopped at this multiple of our time. The ratio is then a lower bound."""


class Progress(NamedTuple):
    steps: int
    seconds: float
    psnr: float


class StoppedError(Exception):
    pass


def fast_fit(capture, psnr_of, steps):
    start = time.perf_counter()
    gaussians = fit_gaussians(capture, CONFIG.changed({"steps": steps}), CPU)
    return Progress(steps, time.perf_counter() - start, psnr_of(gaussians))


def standard_fit(capture, psnr_of, goal, monkeypatch):
    """Its progress every 100 steps. Scoring it is not on its clock."""
    adapt, start, history = StandardSchedule.adapt, time.perf_counter(), []

    def score_and_adapt(schedule, step, population, generator):
        nonlocal start
        if step % 100 == 0:
            now = Progress(step, time.perf_counter() - start, psnr_of(population.gaussians().map(torch.detach)))
            history.append(now)
            if now.psnr >= goal.psnr or now.seconds > PATIENCE * goal.seconds or not schedule.is_growing(step + 100):
                raise StoppedError
            start = time.perf_counter() - now.seconds
        adapt(schedule, step, population, generator)

    monkeypatch.setattr(StandardSchedule, "adapt", score_and_adapt)
    with pytest.raises(StoppedError):
        fit_gaussians(capture, CONFIG.changed({"schedule": "standard", "steps": FIT_PRESETS["paper"].steps}), CPU)
    return history


@pytest.mark.benchmark(group="fitting a capture, all threads")
def test_the_generated_scene(benchmark, monkeypatch):
    compare(benchmark, monkeypatch, Synthetic().capture("scene0"))


@pytest.mark.benchmark(group="fitting a capture, all threads")
def test_a_sample_scene(benchmark, monkeypatch, sample_data):
    compare(benchmark, monkeypatch, read_capture(sample_data / "tabletop" / "breakfast"))


def compare(benchmark, monkeypatch, whole):
    capture, withheld = whole.normalised().split(8)

    def psnr_of(gaussians):
        return mean_psnr(gaussians, withheld, CONFIG.max_side)

    with threads(ALL_THREADS):
        fast_fit(capture, psnr_of, 30)  # Traces the photographs and compiles the kernels.
        short = fast_fit(capture, psnr_of, CONFIG.steps // 4)
        default = benchmark.pedantic(fast_fit, (capture, psnr_of, CONFIG.steps))
        history = standard_fit(capture, psnr_of, default, monkeypatch)
    # The peer falls back whenever it resets its opacities, so if it was stopped short, its best stands for it.
    at_best = history[-1]._replace(psnr=max(progress.psnr for progress in history))
    for name, ours in (("default", default), ("short", short)):
        peer = next((progress for progress in history if progress.psnr >= ours.psnr), at_best)
        figures = ours._asdict() | {f"peer_{key}": value for key, value in peer._asdict().items()}
        figures["ratio" if peer.psnr >= ours.psnr else "ratio_at_least"] = peer.seconds / ours.seconds
        report(benchmark, **{f"{name}_{key}": value for key, value in figures.items()})
    assert default.psnr > short.psnr
