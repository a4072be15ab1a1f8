"""Teaching the Gaussians each pixel's entry, and how uncertain each of them is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from bench.methods.common.adam import SparseAdam, timetable
from bench.methods.common.patches import Batch
from bench.methods.common.perceptron import network
from bench.methods.legaussians.config import LEGaussiansConfig

_FIRST_LOGIT = math.log(0.01 / 0.99)
_SMOOTH_EVERY = 10  # steps
_LEAST_PULL = 0.1


@dataclass(frozen=True, eq=False)
class Lesson:
    batch: Batch
    entries: Int[Tensor, "rays"]


class Learner:
    def __init__(
        self,
        positions: Float[Tensor, "gaussians 3"],
        entries: int,
        config: LEGaussiansConfig,
        generator: torch.Generator,
    ) -> None:
        self.positions, self.config, self.generator, device = positions, config, generator, positions.device
        self.decoder = network((config.dimensions, *config.decoder, entries), generator).to(device)
        self.smoother = network((3, *config.uncertainty.smoother, config.dimensions), generator).to(device)
        codes = config.spread * torch.randn(len(positions), config.dimensions, generator=generator)
        self.table = SparseAdam(torch.hstack([codes, torch.zeros(len(codes), 1)]).to(device), config.rate)

    def split(self, rows: Tensor) -> tuple[Float[Tensor, "rows c"], Float[Tensor, "rows 1"]]:
        """Codes and uncertainties. Adam ignores the size of a gradient, so scaling a column sets its own rate."""
        logits = _FIRST_LOGIT + rows[:, -1:] * (self.config.uncertainty.rate / self.config.rate)
        return rows[:, :-1], logits.sigmoid()

    def learn(self, lessons: Sequence[Lesson]) -> None:
        parameters = [*self.decoder.parameters(), *self.smoother.parameters()]
        adam = torch.optim.AdamW(parameters, self.config.network_rate, weight_decay=1e-5, fused=True)
        for step, lesson in enumerate(timetable(lessons, self.config.steps, self.generator)):
            adam.zero_grad()
            self.table.step(lesson.batch.weights.gaussians, partial(self.loss, step, lesson))
            adam.step()

    def loss(self, step: int, lesson: Lesson, rows: Float[Tensor, "members c+1"]) -> Float[Tensor, ""]:
        codes, uncertainty = self.split(rows)
        rendered = lesson.batch.weights @ torch.hstack([codes, uncertainty])
        errors = cross_entropy(self.decoder(normalize(rendered[:, :-1])), lesson.entries, reduction="none")
        certainty = (1 - rendered[:, -1]).clamp(min=1e-6)
        loss = (errors * certainty - certainty.log()).mean()
        if step % _SMOOTH_EVERY:
            return loss
        smooth = self.smoother(self.positions[lesson.batch.weights.gaussians])
        pull = _LEAST_PULL + (1 - _LEAST_PULL) * uncertainty.detach()
        roughness = (smooth - codes.detach()).square() + pull * (codes - smooth.detach()).square()
        return loss + self.config.uncertainty.smoothing * roughness.mean(dim=1).sum() / len(self.positions)
