import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import sph_harm_y

from bench.splat.harmonics import colours, harmonics_in_torch
from bench.splat.photometric import loss_in_torch, photometric_loss
from bench.splat.random_scene import random_scene
from bench.splat.render import render
from tests.splat.reference import blend_weights

seeds = st.integers(0, 10_000)
both_kinds = pytest.mark.parametrize("axes", [3, 2], ids=["3dgs", "2dgs"])
GEOMETRY = ("means", "log_scales", "rotations", "opacity_logits")


def trainable(gaussians, dtype=torch.float32):
    return gaussians.map(lambda tensor: tensor.detach().to(dtype).requires_grad_())


def planes(rendering):
    return torch.cat([rendering.image, rendering.alpha[None]])


def reference_planes(gaussians, camera, features):
    with_ones = torch.cat([features, torch.ones(len(features), 1)], dim=1)
    return (blend_weights(gaussians, camera) @ with_ones).T.view(-1, camera.height, camera.width)


@both_kinds
@given(seeds, st.integers(1, 50), st.integers(1, 40), st.sampled_from([1, 5, 300]))
def test_image_equals_the_reference(axes, seed, width, height, count):
    gaussians, camera = random_scene(seed, count, width, height, axes=axes)
    features = torch.rand(count, 3, generator=torch.Generator().manual_seed(seed))
    error = (planes(render(gaussians, camera, features)) - reference_planes(gaussians, camera, features)).abs()
    # Rounding can carry a rare pixel across the alpha threshold.
    assert error.max() < 5e-3
    assert error.mean() < 1e-5


@both_kinds
@given(seeds, st.sampled_from([20, 300]))
def test_gradients_equal_the_reference(axes, seed, count):
    gaussians, camera = random_scene(seed, count, axes=axes)
    generator = torch.Generator().manual_seed(seed)
    features, probe = torch.rand(count, 3, generator=generator), torch.randn(4, 22, 37, generator=generator)
    ours, exact = trainable(gaussians), trainable(gaussians, torch.float64)
    our_features, exact_features = features.clone().requires_grad_(), features.double().requires_grad_()
    (planes(render(ours, camera, our_features)) * probe).sum().backward()
    (reference_planes(exact, camera, exact_features) * probe).sum().backward()
    pairs = [(getattr(ours, name), getattr(exact, name)) for name in GEOMETRY] + [(our_features, exact_features)]
    for got, expected in pairs:
        assert (got.grad - expected.grad).norm() < 3e-3 * expected.grad.norm()


@both_kinds
@pytest.mark.parametrize("name", [*GEOMETRY, "sh"])
def test_gradients_match_finite_differences(name, axes):
    gaussians, camera = random_scene(3, count=8, axes=axes)
    gaussians.log_scales.add_(1.0)

    def loss(candidate):
        return planes(render(candidate, camera)).double().square().sum()

    tracked = trainable(gaussians)
    loss(tracked).backward()
    gradient, parameter = getattr(tracked, name).grad, getattr(gaussians, name)
    step = 2e-3 * gradient / gradient.norm()
    parameter += step
    ahead = loss(gaussians)
    parameter -= 2 * step
    # The cut at MIN_ALPHA moves with a Gaussian, which a difference sees and a gradient does not.
    assert float(ahead - loss(gaussians)) == pytest.approx(float(2 * (gradient * step).sum()), rel=0.05)


@both_kinds
def test_no_gaussians_draw_nothing(axes):
    gaussians, camera = random_scene(0, axes=axes)
    assert not planes(render(gaussians[:0], camera)).any()


def test_gradients_do_not_depend_on_the_threads():
    gaussians, camera = random_scene(1, 500, 90, 70)

    def gradient(threads):
        numba.set_num_threads(threads)
        tracked = trainable(gaussians)
        render(tracked, camera).image.square().sum().backward()
        return tracked.means.grad

    assert torch.equal(gradient(1), gradient(numba.config.NUMBA_NUM_THREADS))


def test_harmonics_are_the_real_spherical_harmonics():
    directions = torch.nn.functional.normalize(torch.randn(20, 3, generator=torch.Generator().manual_seed(0)), dim=1)
    x, y, z = directions.double().numpy().T
    for index, (degree, order) in enumerate((n, m) for n in range(4) for m in range(-n, n + 1)):
        value = sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
        expected = value.real if order == 0 else 2**0.5 * (value.imag if order < 0 else value.real)
        sh = torch.zeros(20, 16, 3)
        sh[:, index] = 1
        np.testing.assert_allclose(harmonics_in_torch(sh, directions)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("degree", [1, 3])
def test_compiled_colours_equal_torch(degree):
    gaussians, camera = random_scene(0, degree=degree)
    ours, plain = trainable(gaussians), trainable(gaussians)
    got = colours(ours, camera)
    expected = (harmonics_in_torch(plain.sh, gaussians.means - torch.tensor(camera.position).float()) + 0.5).relu()
    (got.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(ours.sh.grad, plain.sh.grad)


@given(seeds, st.integers(1, 50), st.integers(1, 30))
def test_fused_photometric_loss_equals_torch(seed, width, height):
    image, target = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(seed))
    ours, plain = image.clone().requires_grad_(), image.clone().requires_grad_()
    got, expected = photometric_loss(ours, target), loss_in_torch(plain, target)
    (got + expected).backward()
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(ours.grad, plain.grad, rtol=1e-3, atol=1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gsplat_agrees_with_the_cpu():
    pytest.importorskip("gsplat")
    gaussians, camera = random_scene(0, 300, degree=3)
    gaussians.opacity_logits.clamp_(max=4)  # gsplat 1.5 caps alpha at 0.999
    on_cpu, on_gpu = trainable(gaussians), trainable(gaussians.to("cuda"))
    expected, got = planes(render(on_cpu, camera)), planes(render(on_gpu, camera)).cpu()
    (got.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(got, expected, atol=5e-3, rtol=0)
    assert (on_gpu.means.grad.cpu() - on_cpu.means.grad).norm() < 0.01 * on_cpu.means.grad.norm()
