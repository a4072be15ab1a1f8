"""One round of learning."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int

from bench.methods.common.config import RayConfig, TrainingConfig
from bench.methods.common.lessons import Lesson
from bench.methods.common.rays import cast_rays
from bench.methods.common.sight import Sight
from bench.methods.treegs.csd import Mode
from bench.scene.gaussians import Gaussians


@dataclass(frozen=True, eq=False)
class Stage:
    """The global stage is the one in which a single node holds every Gaussian."""

    gaussians: Gaussians
    nodes: Int[np.ndarray, "gaussians"]
    level: int
    training: TrainingConfig
    config: RayConfig

    def lesson(
        self,
        sight: Sight,
        matched: Bool[np.ndarray, "nodes masks"],
        modes: Int[np.ndarray, "nodes"],
        rng: np.random.Generator,
    ) -> Lesson | None:
        """None if the view shows none of the `matched` masks in their nodes' regions."""
        rays = cast_rays(self.gaussians, sight, self.level, self.config, rng, self.nodes, matched)
        if rays is None:
            return None
        return Lesson.of(rays, self.training, modes[rays.nodes] != Mode.UNDER, modes[rays.nodes] != Mode.OVER)
