"""TreeGaussian's contrastive learning of instance features (its section 3.2)."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from bench.methods.common.adam import descend
from bench.methods.common.config import TrainingConfig
from bench.methods.common.lessons import Lesson


def train(
    features: Float[Tensor, "gaussians d"],
    lessons: Sequence[Lesson],
    config: TrainingConfig,
    generator: torch.Generator,
) -> Float[Tensor, "gaussians d"]:
    """One lesson a step, by Adam on just the Gaussians in it. Features are blended, and returned, at unit length."""

    def loss(_: int, lesson: Lesson, rows: Tensor) -> Tensor:
        return lesson.loss(normalize(rows, dim=1), config.push_offset)

    return normalize(descend(features, lessons, loss, config.steps, config.rate, generator), dim=1)
