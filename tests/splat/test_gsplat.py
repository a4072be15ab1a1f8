"""Our calls into gsplat, without a GPU: its own Python runs, over its torch references in place of its kernels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl, _torch_impl_2dgs, _wrapper

from bench.splat import cuda_tracing, render
from bench.splat.camera_tensors import camera_tensors
from bench.splat.constants import NEAR
from bench.splat.disc_projection import project_discs
from bench.splat.random_scene import random_scene
from bench.splat.tracing import Tracer


def project(means, _, quats, scales, opacities, poses, intrinsics, width, height, dilation, near, far, *__):
    covariances, _ = _torch_impl._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    return _torch_impl._fully_fused_projection(
        means, covariances, poses, intrinsics, width, height, dilation, near, far
    )


def weights_by_tile(centres, conics, opacities, width, height, side, offsets, listed):
    """gsplat has no torch reference of compositing, so this follows its kernel's source."""
    assert offsets.dtype == listed.dtype == torch.int32
    assert centres.dtype == conics.dtype == opacities.dtype == torch.float32
    bounds = [*offsets.flatten().tolist(), len(listed)]
    for number, (image, down, across) in enumerate(np.ndindex(offsets.shape)):
        splats = listed[bounds[number] : bounds[number + 1]].long()
        rows, columns = (torch.arange(i * side, min(i * side + side, n)) for i, n in ((down, height), (across, width)))
        y, x = torch.cartesian_prod(rows, columns).T
        dx, dy = (torch.stack([x, y], dim=1)[:, None] + 0.5 - centres.view(-1, 2)[splats]).unbind(2)
        a, b, c = conics.view(-1, 3)[splats].T
        alpha = (opacities.flatten()[splats] * (-0.5 * (a * dx**2 + c * dy**2) - b * dx * dy).exp()).clamp(max=0.999)
        alpha = alpha * (alpha >= 1 / 255)
        after = (1 - alpha).cumprod(1)
        yield (image * height + y) * width + x, splats, alpha * after / (1 - alpha) * (after > 1e-4)


def to_pixels(centres, conics, colours, opacities, _, __, width, height, side, offsets, listed):
    values = torch.nn.functional.pad(colours.view(-1, colours.shape[-1]), (0, 1), value=1)
    images = torch.zeros(len(offsets), height, width, values.shape[1])
    for pixels, splats, weights in weights_by_tile(centres, conics, opacities, width, height, side, offsets, listed):
        images.flatten(0, 2)[pixels] = weights @ values[splats]
    return images[..., :-1], images[..., -1:], torch.zeros(0)


def to_indices(_, __, ___, *arguments):
    found = [(s[w.nonzero()[:, 1]], p[w.nonzero()[:, 0]]) for p, s, w in weights_by_tile(*arguments)]
    splats, pixels = map(torch.cat, zip(*found, strict=True))
    pixels, order = pixels.sort(stable=True)
    return splats[order], pixels


@pytest.fixture(autouse=True)
def references_for_kernels(monkeypatch):
    kernels = {
        "projection_ewa_3dgs_fused_fwd": project,
        "intersect_tile": lambda *given: _torch_impl._isect_tiles(*given[:3], *given[6:10]),
        "intersect_offset": _torch_impl._isect_offset_encode,
        "rasterize_to_pixels_3dgs_fwd": to_pixels,
        "rasterize_to_indices_3dgs": to_indices,
    }
    monkeypatch.setattr(_wrapper, "_make_lazy_cuda_func", kernels.__getitem__)
    monkeypatch.setattr(_wrapper, "_make_lazy_cuda_obj", str)


def scene(seed, **options):
    """gsplat caps alpha at 0.999 and we at 0.99, so none reaches that."""
    gaussians, camera = random_scene(seed, **options)
    return replace(gaussians, opacity_logits=gaussians.opacity_logits.clamp(max=4.5)), camera


@pytest.mark.parametrize("seed", range(3))
def test_renderings_agree(seed):
    gaussians, camera = scene(seed)
    features = torch.rand(len(gaussians), 6, generator=torch.Generator().manual_seed(seed))
    ours, theirs = render.render(gaussians, camera, features), render._with_gsplat(gaussians, camera, features)
    torch.testing.assert_close(theirs.image, ours.image, atol=2e-4, rtol=0)
    torch.testing.assert_close(theirs.alpha, ours.alpha, atol=2e-4, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_tracers_agree(seed, monkeypatch):
    monkeypatch.setattr(cuda_tracing, "_PAIRS_AT_ONCE", 1000)
    gaussians, camera = scene(seed)
    rng = np.random.default_rng(seed)
    layers = rng.integers(-1, 3, len(gaussians))
    ours, theirs = Tracer(gaussians, camera, layers), cuda_tracing.CudaTracer(gaussians, camera, layers)
    np.testing.assert_array_equal(theirs.heaviest(), ours.heaviest())
    np.testing.assert_array_equal(theirs.silhouettes(0.5), ours.silhouettes(0.5))
    rays = rng.integers(camera.width * camera.height, size=500), rng.integers(4, size=500), 0.01
    torch.testing.assert_close(vars(theirs.weights(*rays)), vars(ours.weights(*rays)), atol=2e-4, rtol=0)
    later = cuda_tracing.CudaTracer(gaussians, camera).layered(layers)
    torch.testing.assert_close(vars(later.weights(*rays)), vars(theirs.weights(*rays)))


def test_a_tracer_of_nothing_finds_nothing():
    gaussians, camera = scene(0)
    tracer = cuda_tracing.CudaTracer(gaussians, camera, np.full(len(gaussians), -1))
    assert (tracer.heaviest() == -1).all()
    assert not len(tracer.silhouettes(0.5)[0])
    assert tracer.weights(np.arange(5)).starts.tolist() == [0] * 6
    assert tracer.weights(np.arange(0)).starts.tolist() == [0]


@pytest.mark.parametrize("seed", range(3))
def test_discs_are_projected_alike(seed):
    gaussians, camera = scene(seed, axes=2)
    discs, normals, _, depths = project_discs(gaussians, camera)
    pose, intrinsics, _ = camera_tensors(camera, torch.device("cpu"))
    shapes = gaussians.means, gaussians.rotations, torch.nn.functional.pad(gaussians.scales, (0, 1), value=1)
    projected = _torch_impl_2dgs._fully_fused_projection_2dgs(
        *shapes, pose, intrinsics, camera.width, camera.height, NEAR
    )
    their_depths, homographies, their_normals = (tensor[0, depths > 0] for tensor in projected[2:])
    torch.testing.assert_close((their_depths, their_normals), (depths[depths > 0], normals[depths > 0]))

    # Their homography takes a point of the disc to a pixel, and ours must take it back.
    point, discs = torch.tensor([0.3, -0.2, 1]), discs[depths > 0]
    offsets = (homographies @ point)[:, :2] / (homographies @ point)[:, 2:] - discs[:, :2]
    u, v, w = (discs[:, 2:8].view(-1, 3, 2) @ offsets[..., None])[..., 0].T
    torch.testing.assert_close(
        torch.stack([u, v], dim=1) / (1 + w[:, None]), point[:2].expand(len(u), 2), atol=0.02, rtol=0
    )
