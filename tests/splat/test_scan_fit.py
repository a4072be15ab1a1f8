from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import InputError
from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.points import PointCloud
from bench.scene.view import View
from bench.splat.config import ScanFitConfig
from bench.splat.fit import mean_psnr
from bench.splat.random_scene import random_scene
from bench.splat.render import render
from bench.splat.scan_fit import FittedScan, fit_scan, importance
from bench.splat.visibility import compositing_weights
from tests.splat.reference import blend_weights, pixel_centres

seeds, kinds = st.integers(0, 10_000), st.sampled_from([3, 2])
CPU = torch.device("cpu")
WALL = 7.0  # its z


@dataclass
class WallPhoto:
    camera: Camera

    def read(self):
        rays = self.camera.rays(pixel_centres(self.camera).numpy())
        points = self.camera.position + (WALL - self.camera.position[2]) * rays
        return (128 + 100 * np.sin(4 * points)).astype(np.uint8).reshape(self.camera.height, self.camera.width, 3)


def wall_scan():
    """A wall of grey points, wider than its three views, whose photographs are in colour."""
    x, y = np.meshgrid(np.arange(-3, 3, 0.05) + 20.01, np.arange(-1.2, 1.2, 0.05) + 0.01)
    positions = np.stack([x, y, np.full_like(x, WALL)], axis=-1).reshape(-1, 3)
    poses = np.tile(np.eye(4), (3, 1, 1))
    poses[:, 0, 3], poses[:, 2, 3] = [-19.5, -20, -20.5], 2 - WALL
    cameras = [Camera(48, 32, 40, 40, 24, 16, pose) for pose in poses]
    views = tuple(View(str(index), camera, WallPhoto(camera)) for index, camera in enumerate(cameras))
    return Capture("wall", views, PointCloud(positions, np.full(positions.shape, 128, np.uint8)), is_scan=True)


@given(seeds, kinds)
def test_weights_are_column_sums_and_add_up_to_the_rendered_alpha(seed, axes):
    gaussians, camera = random_scene(seed, axes=axes)
    with torch.no_grad():
        weights = compositing_weights(gaussians, camera)
    torch.testing.assert_close(weights, blend_weights(gaussians, camera).sum(dim=0), atol=1e-2, rtol=1e-4)
    torch.testing.assert_close(weights.sum(), render(gaussians, camera).alpha.sum())


@given(seeds, kinds)
def test_turning_over_reverses_the_normal_and_keeps_the_shape(seed, axes):
    gaussians, _ = random_scene(seed, axes=axes)
    which = gaussians.opacity_logits > 1
    turned = gaussians.turned_over(which)
    torch.testing.assert_close(turned.normals, torch.where(which[:, None], -gaussians.normals, gaussians.normals))
    torch.testing.assert_close(turned.axes @ turned.axes.mT, gaussians.axes @ gaussians.axes.mT)


@pytest.mark.parametrize("kind", ["2dgs", "3dgs"])
def test_a_fit_matches_the_images_in_the_scans_own_frame(kind):
    scan = wall_scan()
    fitted = fit_scan(scan, None, ScanFitConfig(kind=kind, cell=0.1, steps=90, distortion_weight=1), CPU)
    gaussians = fitted.gaussians
    assert gaussians.is_flat == (kind == "2dgs")
    assert mean_psnr(gaussians, scan.views, 48) > 27
    centres = [np.bincount(fitted.of_point, axis) / np.bincount(fitted.of_point) for axis in scan.points.positions.T]
    np.testing.assert_allclose(gaussians.means.T, centres, atol=1e-5)
    assert (gaussians.normals[:, 2] < -0.9).all()

    alpha = sum(float(render(gaussians, view.camera).alpha.sum()) for view in scan.views)
    assert fitted.weight.sum() == pytest.approx(alpha, rel=1e-4)
    aside, is_level = (gaussians.means[:, 0] - 20).abs(), gaussians.means[:, 1].abs() < 0.7
    for where, share in [(aside < 0.6, 1), ((aside - 1.55).abs() < 0.05, 1 / 3), (aside > 2.5, 0)]:
        assert np.median(fitted.frequency[(where & is_level).numpy()]) == pytest.approx(share)


def test_cameras_overrule_given_normals_only_where_they_see():
    scan = wall_scan()
    fitted = fit_scan(scan, np.tile([0, 0, 1.0], (len(scan.points), 1)), ScanFitConfig(cell=0.1, steps=0), CPU)
    assert 0 < (fitted.weight > 0).mean() < 1
    np.testing.assert_allclose(fitted.gaussians.normals[:, 2], np.where(fitted.weight > 0, -1, 1), atol=1e-5)


@pytest.mark.parametrize("schedule", ["fast", "standard"])
def test_a_fit_repeats_and_survives_as_arrays(schedule):
    first, second = (fit_scan(wall_scan(), None, ScanFitConfig(steps=4, schedule=schedule), CPU) for _ in range(2))
    np.testing.assert_equal(FittedScan.from_arrays(first.arrays()).arrays(), second.arrays())


def test_the_normal_term_turns_discs_into_the_surface():
    scan = wall_scan()
    noisy = np.random.default_rng(0).normal([0, 0, -1], 0.2, (len(scan.points), 3))

    def tilt(weight):
        fitted = fit_scan(scan, noisy, ScanFitConfig(cell=0.1, steps=60, normal_weight=weight), CPU)
        return fitted.gaussians.normals[fitted.frequency > 0, :2].norm(dim=1).mean()

    assert tilt(0.5) < 0.9 * tilt(0)


def test_importance_mixes_measures_of_equal_mean():
    fitted = FittedScan(None, None, weight=np.array([0, 100, 500.0]), frequency=np.array([0, 0.5, 0.25]))
    np.testing.assert_allclose(importance(fitted, "weight", 0.2), [0, 0.5, 2.5])
    np.testing.assert_allclose(importance(fitted, "frequency", 0.2), [0, 2, 1])
    np.testing.assert_allclose(importance(fitted, "mixture", 0.2), [0, 0.8, 2.2])
    assert not importance(replace(fitted, weight=np.zeros(3)), "weight").any()


@pytest.mark.parametrize(
    ("changes", "normals", "message"),
    [
        ({"views": ()}, None, "no posed images"),
        ({"points": PointCloud.empty()}, None, "no scanned points"),
        ({"is_scan": False}, None, "no scanned points"),
        ({"points": PointCloud(np.zeros((1, 3)), np.zeros((1, 3), np.uint8))}, None, "No camera of wall sees"),
        ({}, np.zeros((2, 3)), "one finite normal"),
    ],
)
def test_unusable_scans_are_refused(changes, normals, message):
    with pytest.raises(InputError, match=message):
        fit_scan(replace(wall_scan(), **changes), normals, ScanFitConfig(), CPU)
