import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.splat.random_scene import random_scene
from bench.splat.tracing import Tracer
from tests.splat.reference import blend_weights

seeds = st.integers(0, 10_000)
kinds = st.sampled_from([3, 2])


def dense(weights, count):
    matrix = torch.zeros(len(weights), count)
    rows = torch.repeat_interleave(weights.starts.diff())
    return matrix.index_put((rows, weights.gaussians[weights.columns]), weights.values)


def layered_scene(seed, axes):
    """Three layers and some Gaussians in none, with the reference W of each layer drawn alone."""
    gaussians, camera = random_scene(seed, 150, axes=axes)
    layers = np.random.default_rng(seed).integers(-1, 3, 150)
    alone = torch.zeros(3, camera.height * camera.width, 150)
    for layer in range(3):
        members = torch.from_numpy(layers == layer)
        alone[layer][:, members] = blend_weights(gaussians[members], camera)
    return Tracer(gaussians, camera, layers), alone


@given(seeds, kinds, st.integers(0, 900))
def test_rows_are_those_of_each_layer_drawn_alone(seed, axes, rays):
    tracer, alone = layered_scene(seed, axes)
    rng = np.random.default_rng(seed)
    layers, pixels = rng.integers(0, 3, rays), rng.integers(0, alone.shape[1], rays)
    error = (dense(tracer.weights(pixels, layers), 150) - alone[layers, pixels]).abs()
    assert (error > 1e-4).sum() <= 30
    assert not (error > 5e-3).any()


@given(seeds, kinds)
def test_silhouettes_are_where_a_layer_is_opaque(seed, axes):
    tracer, alone = layered_scene(seed, axes)
    found = np.zeros(alone.shape[:2], bool)
    found[tracer.silhouettes(0.7)] = True
    alpha = alone.sum(dim=2).numpy()
    assert found[alpha > 0.701].all()
    assert not found[alpha < 0.699].any()


@given(seeds, kinds, st.integers(1, 3))
def test_layers_given_later_give_the_same_answers(seed, axes, count):
    (gaussians, camera), rng = random_scene(seed, 150, axes=axes), np.random.default_rng(seed)
    layers, plain = rng.integers(-1, count, 150), Tracer(gaussians, camera)
    shown, later, at_once = plain.heaviest(), plain.layered(layers), Tracer(gaussians, camera, layers)
    rays = rng.integers(0, shown.size, 300), rng.integers(0, count, 300)
    np.testing.assert_array_equal(later.silhouettes(0.5), at_once.silhouettes(0.5))
    torch.testing.assert_close(vars(later.weights(*rays)), vars(at_once.weights(*rays)), atol=0, rtol=0)
    np.testing.assert_array_equal(plain.heaviest(), shown)


@given(seeds, kinds)
def test_heaviest_gaussian_of_each_pixel(seed, axes):
    gaussians, camera = random_scene(seed, 15, axes=axes)
    weights, shown = blend_weights(gaussians, camera), torch.from_numpy(Tracer(gaussians, camera).heaviest().ravel())
    chosen = torch.where(shown >= 0, weights[torch.arange(len(shown)), shown], 0)
    torch.testing.assert_close(chosen, weights.amax(dim=1), atol=5e-3, rtol=0)


def test_product_and_its_gradient_equal_the_dense_matrix():
    gaussians, camera = random_scene(0)
    weights = Tracer(gaussians, camera).weights(np.arange(0, 800, 3))
    matrix = dense(weights, len(gaussians))[:, weights.gaussians]
    features, signal = torch.rand(matrix.shape[1], 6, requires_grad=True), torch.rand(len(matrix), 6)
    blended = weights @ features
    (blended * signal).sum().backward()
    torch.testing.assert_close(blended, matrix @ features)
    torch.testing.assert_close(features.grad, matrix.T @ signal)


def test_light_entries_can_be_left_out():
    gaussians, camera = random_scene(0)
    tracer, pixels = Tracer(gaussians, camera), np.arange(800)
    full = dense(tracer.weights(pixels), 60)
    assert torch.equal(dense(tracer.weights(pixels, min_weight=0.05), 60), full * (full > 0.05))
