"""One round of learning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch.nn.functional import normalize

from bench.methods.common.clustering import nearest_donors
from bench.methods.common.config import RayConfig, TrainingConfig
from bench.methods.common.lessons import Lesson
from bench.methods.common.rays import cast_rays
from bench.methods.common.sight import Sight
from bench.methods.common.training import train
from bench.methods.treegs.csd import Mode
from bench.progress import track
from bench.scene.gaussians import Gaussians
from bench.store.cache import Arrays


@dataclass(frozen=True, eq=False)
class Stage:
    """The global stage is the one in which a single node holds every Gaussian."""

    gaussians: Gaussians
    nodes: Int[np.ndarray, "gaussians"]
    level: int
    training: TrainingConfig
    config: RayConfig

    def learn(
        self,
        start: Float[np.ndarray, "gaussians f"],
        sights: Sequence[Sight],
        matched: Callable[[Sight], Bool[np.ndarray, "nodes masks"]],
        modes: Int[np.ndarray, "views nodes"],
        rng: np.random.Generator,
    ) -> Arrays:
        """`features`, and each Gaussian's `influence` on the rays. One with none takes its nearest neighbour's."""
        views = track(list(zip(sights, modes, strict=True)), "Tracing")
        lessons = [lesson for sight, own in views if (lesson := self.lesson(sight, matched(sight), own, rng))]
        positions, generator = self.gaussians.means, torch.Generator().manual_seed(int(rng.integers(2**63)))
        features = train(normalize(positions.new_tensor(start), dim=1), lessons, self.training, generator)
        influence = positions.new_zeros(len(positions))
        for lesson in lessons:
            influence.index_add_(0, lesson.members, lesson.rays.influence())
        weights = influence.cpu().numpy()
        donors = nearest_donors(positions.cpu().numpy(), weights > 0, self.nodes)
        return {"features": features.cpu().numpy()[donors], "influence": weights}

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
        rays = cast_rays(self.gaussians, sight, self.level, self.config, rng, self.nodes, matched)
        if rays is None:
            return None
        return Lesson.of(rays, self.training, modes[rays.nodes] != Mode.UNDER, modes[rays.nodes] != Mode.OVER)
