"""One round of learning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from bench.methods.common.clustering import nearest_donors
from bench.methods.common.config import TrainingConfig
from bench.methods.common.lessons import Lesson
from bench.methods.common.rays import Rays, cast_rays
from bench.methods.common.sight import Sight
from bench.methods.common.training import train
from bench.methods.treegs.config import TreeGaussianConfig
from bench.methods.treegs.csd import Mode
from bench.progress import track
from bench.scene.gaussians import Gaussians
from bench.scene.view import evenly_spaced
from bench.store.cache import Arrays

_MIN_ALPHA = {"silhouette": 0.5, "visible": None}


@dataclass(frozen=True, eq=False)
class Stage:
    """The global stage is the one in which a single node holds every Gaussian."""

    gaussians: Gaussians
    nodes: Int[np.ndarray, "gaussians"]
    level: int
    training: TrainingConfig
    config: TreeGaussianConfig

    def learn(
        self,
        start: Float[np.ndarray, "gaussians f"],
        sights: Sequence[Sight],
        matched: Callable[[Sight], Bool[np.ndarray, "nodes masks"]],
        modes: Int[np.ndarray, "views nodes"],
        rng: np.random.Generator,
    ) -> Arrays:
        """`features`, and each Gaussian's `influence` on the rays. One unmet takes its nearest neighbour's."""
        views = track(evenly_spaced(list(zip(sights, modes, strict=True)), self.config.views), "Tracing")
        lessons = [lesson for sight, own in views if (lesson := self.lesson(sight, matched(sight), own, rng))]
        positions, generator = self.gaussians.means, torch.Generator().manual_seed(int(rng.integers(2**63)))
        features = train(normalize(positions.new_tensor(start), dim=1), lessons, self.training, generator)
        influence = self._summed(lessons, Rays.influence)
        is_met = influence > 0
        if least := self.config.min_support:
            # Adam moves a Gaussian that one ray grazes as far as any other, and nothing tells it which way is wrong.
            is_met = self._summed(lessons, lambda rays: rays.spread(rays.sizes.new_ones(len(rays.segments)))) > least
        donors = nearest_donors(positions.cpu().numpy(), is_met, self.nodes)
        return {"features": features.cpu().numpy()[donors], "influence": influence}

    def lesson(
        self,
        sight: Sight,
        matched: Bool[np.ndarray, "nodes masks"],
        modes: Int[np.ndarray, "nodes"],
        rng: np.random.Generator,
    ) -> Lesson | None:
        """None if the view shows none of the `matched` masks in their nodes' regions."""
        if not matched.any():
            return None
        min_alpha = _MIN_ALPHA[self.config.region]
        rays = cast_rays(self.gaussians, sight, self.level, self.config, rng, self.nodes, matched, min_alpha)
        if rays is None:
            return None
        return Lesson.of(rays, self.training, modes[rays.nodes] != Mode.UNDER, modes[rays.nodes] != Mode.OVER)

    def _summed(
        self, lessons: Sequence[Lesson], measure: Callable[[Rays], Float[Tensor, "members"]]
    ) -> Float[np.ndarray, "gaussians"]:
        sums = self.gaussians.means.new_zeros(len(self.gaussians))
        for lesson in lessons:
            sums.index_add_(0, lesson.members, measure(lesson.rays))
        return sums.cpu().numpy()
