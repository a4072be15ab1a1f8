"""A whole step on kept weights as one CPU kernel: `Lesson.loss`, its gradient by hand, and `SparseAdam.step`."""

import math

import numpy as np
from jaxtyping import Float

from bench.methods.common.adam import BETAS, EPSILON, SparseAdam
from bench.methods.common.lessons import Lesson
from bench.splat.lanes import WIDTH, compiled, filled, inlined, load, store, total

Table = Float[np.ndarray, "rows 16"]
"""A feature in each row, padded with zeros."""

_MEAN_SHARE, _SQUARE_SHARE = (np.float32(1 - beta) for beta in BETAS)


def can_fuse(lesson: Lesson, dimensions: int) -> bool:
    return lesson.rays.weights is not None and lesson.members.is_cpu and dimensions <= WIDTH


def step_sizes(rate: float, steps: int) -> Float[np.ndarray, "steps"]:
    """Adam's rate in a row's first step, its second and so on, with the moments' bias undone."""
    counts = np.arange(1, steps + 1)
    return (rate * np.sqrt(1 - BETAS[1] ** counts) / (1 - BETAS[0] ** counts)).astype(np.float32)


def fused_step(adam: SparseAdam, lesson: Lesson, push_offset: float, rates: Float[np.ndarray, "steps"]) -> None:
    rays, state, channels = lesson.rays, adam.state.numpy(), (0,) * adam.values.shape[1]
    assert rays.weights is not None
    terms = (rays.segments, rays.sizes, lesson.pull_weights, lesson.pairs, lesson.push_weights)
    arrays = tuple(tensor.contiguous().numpy() for tensor in terms)
    _step(state, channels, rays.members.numpy(), rays.weights.arrays(), arrays, push_offset, rates)


@compiled
def _step(
    state: np.ndarray, channels: tuple, members: np.ndarray, weights: tuple, terms: tuple, offset: float, rates: Table
) -> None:
    units, shrinks = np.zeros((len(members), WIDTH), np.float32), np.empty(len(members), np.float32)
    for column, row in enumerate(members):
        squared = np.float32(0)
        for channel in range(len(channels)):
            squared += state[row, channel] * state[row, channel]
        shrink = shrinks[column] = np.float32(1) / np.maximum(np.sqrt(squared), np.float32(1e-12))
        for channel in range(len(channels)):
            units[column, channel] = state[row, channel] * shrink

    gradients = _gradients(units, weights, terms, offset)
    for column in range(len(members)):
        # Through the normalisation, only what lies across a feature reaches it.
        unit, gradient = load(units, (column, 0)), load(gradients, (column, 0))
        store(gradients, (column, 0), (gradient - unit * total(unit * gradient)) * shrinks[column])
    _adam(state, len(channels), members, gradients, rates)


@inlined
def _gradients(units: Table, weights: tuple, terms: tuple, offset: float) -> Table:
    (starts, columns, values), (segments, sizes, pull_weights, pairs, push_weights) = weights, terms
    rendered, prototypes = np.empty((len(segments), WIDTH), np.float32), np.zeros((len(sizes), WIDTH), np.float32)
    for ray, segment in enumerate(segments):
        blended = filled(0.0)
        for entry in range(np.uint64(starts[ray]), np.uint64(starts[ray + 1])):
            blended += load(units, (columns[entry], 0)) * values[entry]
        store(rendered, (ray, 0), blended)
        store(prototypes, (segment, 0), load(prototypes, (segment, 0)) + blended * (1 / sizes[segment]))

    d_prototypes = np.zeros((len(sizes), WIDTH), np.float32)
    for pair, weight in enumerate(push_weights):
        a, b = pairs[0, pair], pairs[1, pair]
        gap = load(prototypes, (a, 0)) - load(prototypes, (b, 0))
        push = gap * (2 * weight / (total(gap * gap) + offset) ** 2)
        store(d_prototypes, (a, 0), load(d_prototypes, (a, 0)) - push)
        store(d_prototypes, (b, 0), load(d_prototypes, (b, 0)) + push)

    gradients = np.zeros((len(units), WIDTH), np.float32)
    for ray, segment in enumerate(segments):
        deviation = load(rendered, (ray, 0)) - load(prototypes, (segment, 0))
        d_ray = deviation * (2 * pull_weights[segment]) + load(d_prototypes, (segment, 0)) * (1 / sizes[segment])
        for entry in range(np.uint64(starts[ray]), np.uint64(starts[ray + 1])):
            store(gradients, (columns[entry], 0), load(gradients, (columns[entry], 0)) + d_ray * values[entry])
    return gradients


@inlined
def _adam(state: np.ndarray, size: int, members: np.ndarray, gradients: Table, rates: np.ndarray) -> None:
    for column, row in enumerate(members):
        rate = rates[int(state[row, 3 * size])]
        state[row, 3 * size] += 1
        for channel in range(size):
            gradient = gradients[column, channel]
            mean, square = state[row, size + channel], state[row, 2 * size + channel]
            mean += _MEAN_SHARE * (gradient - mean)
            square += _SQUARE_SHARE * (gradient * gradient - square)
            state[row, size + channel], state[row, 2 * size + channel] = mean, square
            state[row, channel] -= rate * mean / (math.sqrt(square) + np.float32(EPSILON))
