from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.scene.points import PointCloud
from bench.splat.config import FitConfig
from bench.splat.fit import fit_gaussians, mean_psnr
from bench.splat.population import Population
from bench.splat.seeding import initial_gaussians, with_gaps_filled

CPU = torch.device("cpu")
CAPTURE, HELD_OUT = Synthetic(SyntheticConfig(size="tiny")).capture("scene0").normalised().split(8)


def fitted(capture=CAPTURE, **settings):
    return fit_gaussians(capture, FitConfig(**settings), CPU)


@pytest.mark.parametrize(("schedule", "steps", "least"), [("fast", 300, 28), ("standard", 1300, 26)])
def test_a_fit_grows_and_predicts_withheld_views(schedule, steps, least):
    gaussians = fitted(schedule=schedule, steps=steps, fill_gaps=False)
    assert len(gaussians) > len(CAPTURE.points)
    assert mean_psnr(gaussians, HELD_OUT, 800) > least


def test_the_fast_schedule_lets_no_gaussian_grow_large_enough_to_veil_a_view(monkeypatch):
    def largest_share():
        gaussians = fitted(steps=150)
        return float((gaussians.scales.amax(dim=1) / gaussians.means.norm(dim=1).clamp(min=1)).max())

    assert largest_share() == pytest.approx(0.2)
    monkeypatch.setattr(Population, "cap_scales", lambda *_: None)
    assert largest_share() > 0.25


def test_the_seed_decides_the_fit():
    first, again, other = (fitted(steps=40, seed=seed, fill_gaps=False).means for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first[:100], other[:100])


def test_a_scan_keeps_one_gaussian_on_each_point():
    scan = replace(CAPTURE, is_scan=True)
    gaussians = fitted(scan, steps=100)
    np.testing.assert_array_equal(gaussians.means, scan.points.positions.astype(np.float32))
    assert mean_psnr(gaussians, HELD_OUT, 800) > mean_psnr(fitted(scan, steps=0), HELD_OUT, 800) + 3


def test_stereo_puts_points_on_surfaces_where_there_were_none():
    capture = Synthetic().capture("scene0").normalised()
    found = with_gaps_filled(replace(capture, points=PointCloud.empty()))
    distances = KDTree(found.positions).query(capture.points.positions)[0]
    assert np.median(distances) < 0.02


def test_densifying_clones_small_gaussians_splits_large_ones_and_prunes():
    start = initial_gaussians(CAPTURE.points, 0, 0.5)[:4]
    start.log_scales[:] = torch.tensor([0.001, 0.1, 0.1, 0.001]).log()[:, None]
    population = Population(start, fixed_centres=False)
    grow, prune = torch.tensor([[True, True, True, False], [False, False, True, False]])
    population.densify(grow, prune, 0.01, torch.Generator().manual_seed(0))
    after = population.gaussians()
    torch.testing.assert_close(after.scales[:, 0], torch.tensor([0.001, 0.001, 0.001, 0.0625, 0.0625]))
    assert torch.equal(after.means[:3], start.means[[0, 3, 0]])
    assert 0 < (after.means[3:] - start.means[1]).norm(dim=1).min() < 0.5
