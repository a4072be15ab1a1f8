"""TreeGaussian's contrastive learning of instance features (its section 3.2)."""

from collections.abc import Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from bench.methods.common.adam import SparseAdam, timetable
from bench.methods.common.config import TrainingConfig
from bench.methods.common.fused import can_fuse, fused_step, step_sizes
from bench.methods.common.lessons import Lesson


def train(
    features: Float[Tensor, "gaussians d"],
    lessons: Sequence[Lesson],
    config: TrainingConfig,
    generator: torch.Generator,
) -> Float[Tensor, "gaussians d"]:
    """One lesson a step, by Adam on just the Gaussians in it. Features are blended, and returned, at unit length."""
    adam, rates = SparseAdam(features, config.rate), step_sizes(config.rate, config.steps)
    for lesson in timetable(lessons, config.steps, generator):
        if can_fuse(lesson, features.shape[1]):
            fused_step(adam, lesson, config.push_offset, rates)
        else:
            adam.step(lesson.members, partial(_unit_loss, lesson, config.push_offset))
    return normalize(adam.values, dim=1)


def _unit_loss(lesson: Lesson, push_offset: float, rows: Float[Tensor, "members d"]) -> Float[Tensor, ""]:
    return lesson.loss(normalize(rows, dim=1), push_offset)
