import numpy as np
import pytest
import torch
from hypothesis import given

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.random_scene import random_scene
from bench.splat.render import render
from bench.splat.surface import SurfaceTerms
from tests.splat.reference import blend_weights, disc_hits, pixel_centres
from tests.splat.test_render import GEOMETRY, planes, seeds, trainable

CAMERA = Camera(24, 20, 30, 25, 11, 9, np.eye(4))


def one_disc(depth, scales, rotation):
    fields = [[0.0, 0, depth]], np.log([scales]), [rotation], [2.0], [[[0.0] * 3]]
    return Gaussians(*(torch.tensor(field, dtype=torch.float32) for field in fields))


def surface_planes(gaussians, camera):
    surface = render(gaussians, camera, surface=True).surface
    return torch.cat([surface.normals, surface.moments])


@given(seeds)
def test_surface_and_its_gradients_equal_the_reference(seed):
    gaussians, camera = random_scene(seed, axes=2)
    ours, exact = trainable(gaussians), trainable(gaussians, torch.float64)
    weights, (_, depths, normals) = blend_weights(exact, camera), disc_hits(exact, camera)
    moments = torch.stack([(weights * depths**power).sum(dim=1) for power in (1, -1, -2)])
    expected, got = torch.cat([(weights @ normals).T, moments]), surface_planes(ours, camera).flatten(1)
    assert (got - expected).abs().mean() < 2e-5
    probe = torch.randn(got.shape, generator=torch.Generator().manual_seed(seed))
    ((got + expected) * probe).sum().backward()
    for name in GEOMETRY:
        assert (getattr(ours, name).grad - getattr(exact, name).grad).norm() < 3e-3 * getattr(exact, name).grad.norm()


def test_asking_for_the_surface_leaves_the_image_alone():
    gaussians, camera = random_scene(0, axes=2)
    torch.testing.assert_close(planes(render(gaussians, camera, surface=True)), planes(render(gaussians, camera)))


def test_distortion_is_the_sum_over_pairs():
    gaussians, camera = random_scene(1, 30, axes=2)
    weights, m = blend_weights(gaussians, camera), 1 - 0.2 / disc_hits(gaussians, camera)[1]
    pairs = torch.einsum("pi,pj,pij->p", weights, weights, (m[:, None] - m[:, :, None]).square()) / 2
    got = render(gaussians, camera, surface=True).surface.distortion()
    torch.testing.assert_close(got.flatten(), pairs, atol=1e-6, rtol=1e-3)


def test_normal_error_uses_the_cross_product_of_the_depth_map():
    gaussians, camera = random_scene(2, 300, axes=2)
    surface = render(gaussians, camera, surface=True).surface
    rays = torch.tensor(camera.rays(pixel_centres(camera).numpy()) @ camera.rotation.T).float()
    points = surface.depth[..., None] * rays.view(camera.height, camera.width, 3)
    normals = torch.linalg.cross(points[2:, 1:-1] - points[:-2, 1:-1], points[1:-1, 2:] - points[1:-1, :-2])
    cosine = torch.einsum("hwi,ihw->hw", torch.nn.functional.normalize(normals, dim=2), surface.normals[:, 1:-1, 1:-1])
    torch.testing.assert_close(surface.normal_error(camera), 1 - cosine * surface.alpha[1:-1, 1:-1], atol=1e-4, rtol=0)


def test_a_tilted_disc_agrees_with_its_own_depth_map():
    surface = render(one_disc(2, [3, 3], [1, 0.2, -0.3, 0]), CAMERA, surface=True).surface
    torch.testing.assert_close(surface.normal_error(CAMERA), 1 - surface.alpha[1:-1, 1:-1] ** 2)


@pytest.mark.parametrize("name", ["means", "log_scales", "rotations"])
def test_gradients_of_depth_and_normals_match_finite_differences(name):
    gaussians, camera = random_scene(3, count=4, axes=2)
    gaussians.log_scales.fill_(0)

    def loss(candidate):
        return surface_planes(candidate, camera)[:4].double().square().sum()

    tracked = trainable(gaussians)
    loss(tracked).backward()
    gradient, parameter = getattr(tracked, name).grad, getattr(gaussians, name)
    step = 1e-3 * gradient / gradient.norm()
    parameter += step
    ahead = loss(gaussians)
    parameter -= 2 * step
    assert float(ahead - loss(gaussians)) == pytest.approx(float(2 * (gradient * step).sum()), rel=0.05)


@pytest.mark.parametrize(("scales", "rotation"), [([1, 1], [1, 1, 1, 1]), ([1e-30, 1e-30], [1, 0, 0, 0])])
def test_a_disc_too_thin_to_see_is_drawn_by_the_filter(scales, rotation):
    disc = trainable(one_disc(1, scales, rotation))
    rendering = render(disc, CAMERA, surface=True)
    squares = (pixel_centres(CAMERA) - torch.tensor([CAMERA.cx, CAMERA.cy])).square().sum(dim=1)
    torch.testing.assert_close(rendering.alpha.flatten(), disc.opacities * torch.exp(-squares), atol=1 / 255, rtol=0)
    SurfaceTerms(1, 1).loss(rendering.surface, CAMERA).backward()
    assert all(getattr(disc, name).grad.isfinite().all() for name in GEOMETRY)


@given(seeds)
def test_discs_that_reach_behind_the_camera_are_drawn_whole(seed):
    gaussians, camera = random_scene(seed, 3, 70, 50, axes=2)
    gaussians.means.lerp_(torch.tensor(camera.position).float(), 0.8)
    expected = blend_weights(gaussians.map(torch.Tensor.double), camera).sum(dim=1)
    assert (render(gaussians, camera).alpha.flatten() - expected).abs().max() < 5e-3


def test_ellipsoids_have_no_surface():
    with pytest.raises(ValueError, match="Only 2D Gaussians"):
        render(*random_scene(0), surface=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gsplat_agrees_with_the_cpu():
    pytest.importorskip("gsplat")
    gaussians, camera = random_scene(0, 300, 148, 88, axes=2)
    # Small discs, for which the centre's depth and gsplat's position of the filter are near enough to ours.
    gaussians.log_scales.clamp_(max=-3)
    gaussians.opacity_logits.clamp_(max=4)
    expected, got = (render(gaussians.to(device), camera, surface=True) for device in ("cpu", "cuda"))
    assert (planes(got).cpu() - planes(expected)).abs().mean() < 5e-3
    assert (got.surface.normals.cpu() - expected.surface.normals).abs().mean() < 5e-3
    assert (got.surface.moments.cpu() - expected.surface.moments).abs().mean() < 2e-2
