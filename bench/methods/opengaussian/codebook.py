"""A codebook that follows the features as they are trained through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from bench.methods.common.adam import SparseAdam, timetable
from bench.methods.common.clustering import cluster, groups
from bench.methods.common.lessons import as_colours
from bench.methods.common.rays import Rays
from bench.methods.opengaussian.config import CodebookConfig

_ITERATIONS = 5
_CHUNK = 65_536


class Codebook:
    """k-means within each parent. A point is a feature, followed by `extra` coordinates that are not learned."""

    def __init__(
        self,
        features: Float[Tensor, "n d"],
        extra: Float[Tensor, "n e"],
        parents: Int[np.ndarray, "n"],
        sizes: Sequence[int] | Int[np.ndarray, "parents"],
        rng: np.random.Generator,
    ) -> None:
        points = torch.cat([features, extra], dim=1).cpu().numpy()
        codes, count = np.empty(len(points), np.int64), 0
        self._families: list[tuple[Tensor, slice]] = []
        for own, size in zip(groups(parents), sizes, strict=True):
            codes[own] = count + cluster(points[own], points[own], np.ones(len(own)), size, 0, rng)
            self._families.append((torch.from_numpy(own).to(features.device), slice(count, codes[own].max() + 1)))
            count = codes[own].max() + 1
        self._extra = extra
        self.codes = torch.from_numpy(codes).to(features.device)
        self._centres = features.new_zeros(count, points.shape[1])
        self.refine(features)

    def refine(self, features: Float[Tensor, "n d"]) -> None:
        """Lloyd's algorithm, from the present codes. A centre that has lost its points stays where it is."""
        points = torch.cat([features, self._extra], dim=1)
        for _ in range(_ITERATIONS):
            sums = torch.zeros_like(self._centres).index_add_(0, self.codes, points)
            sizes = torch.zeros_like(sums[:, :1]).index_add_(0, self.codes, torch.ones_like(points[:, :1]))
            self._centres = torch.where(sizes > 0, sums / sizes, self._centres)
            for own, span in self._families:
                for chunk in own.split(_CHUNK):
                    self.codes[chunk] = span.start + torch.cdist(points[chunk], self._centres[span]).argmin(dim=1)

    def quantised(self, members: Int[Tensor, "members"], own: Float[Tensor, "members d"]) -> Float[Tensor, "members d"]:
        """The values of the members' centres, with gradients that pass straight through to their `own` features."""
        return self._centres[:, : own.shape[1]].index_select(0, self.codes[members]) + (own - own.detach())

    def clusters(self) -> Int[np.ndarray, "n"]:
        """The codes, numbered without gaps."""
        return self.codes.unique(return_inverse=True)[1].cpu().numpy().astype(np.int32)


@dataclass(frozen=True, eq=False)
class Exercise:
    """Each segment of the rays should be drawn in its mask's mean feature."""

    rays: Rays
    targets: Float[Tensor, "segments d"]
    weights: Float[Tensor, "segments"]

    def loss(self, codebook: Codebook, error: Callable[[Tensor], Tensor], own: Float[Tensor, "members d"]) -> Tensor:
        drawn = self.rays.blend(as_colours(codebook.quantised(self.rays.members, own)))
        errors = error(drawn - self.targets.index_select(0, self.rays.segments))
        return self.weights @ self.rays.means(errors).sum(dim=1)


def train_through(
    codebook: Codebook,
    features: Float[Tensor, "n d"],
    exercises: Sequence[Exercise],
    error: Callable[[Tensor], Tensor],
    config: CodebookConfig,
    generator: torch.Generator,
) -> Float[Tensor, "n d"]:
    """The features after training, with the codebook refined to them."""
    adam = SparseAdam(features, config.rate)
    for step, exercise in enumerate(timetable(exercises, config.steps, generator), 1):
        adam.step(exercise.rays.members, partial(exercise.loss, codebook, error))
        if step % config.interval == 0 or step == config.steps:
            codebook.refine(adam.values)
    return adam.values.contiguous()
