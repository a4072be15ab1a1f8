"""Contrastive learning of instance features (section 3.2)."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from bench.methods.treegs.config import TrainingConfig
from bench.methods.treegs.lessons import Lesson
from bench.progress import track
from bench.splat.fit import shuffled_forever

_BETAS = (0.9, 0.999)


def train(
    features: Float[Tensor, "gaussians d"],
    lessons: Sequence[Lesson],
    config: TrainingConfig,
    generator: torch.Generator,
) -> Float[Tensor, "gaussians d"]:
    """One lesson a step, by Adam on just the Gaussians in it. Features are blended, and returned, at unit length."""
    # One row holds a Gaussian's feature, its two moments and its step count, so a step gathers and scatters once.
    size = features.shape[1]
    state = torch.cat([features, features.new_zeros(len(features), 2 * size + 1)], dim=1)
    order = shuffled_forever(len(lessons), generator)
    for _ in track(range(config.steps if lessons else 0), "Learning features"):
        lesson = lessons[next(order)]
        rows = state.index_select(0, lesson.members)
        own = rows[:, :size].contiguous().requires_grad_()
        (gradient,) = torch.autograd.grad(lesson.loss(normalize(own, dim=1), config.push_offset), own)
        _adam(rows, gradient, config.rate)
        state.index_copy_(0, lesson.members, rows)
    return normalize(state[:, :size], dim=1)


def _adam(rows: Tensor, gradient: Tensor, rate: float) -> None:
    value, mean, square, steps = rows.split(gradient.shape[1], dim=1)
    steps += 1
    mean.lerp_(gradient, 1 - _BETAS[0])
    square.lerp_(gradient.square(), 1 - _BETAS[1])
    debias = (1 - _BETAS[1] ** steps).sqrt() / (1 - _BETAS[0] ** steps)
    value.addcdiv_(mean * debias, square.sqrt().add_(1e-15), value=-rate)
