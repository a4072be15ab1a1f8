"""Learn instance features, quantise them in two levels, and give the leaves language: once for each scale."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.config import SCALES
from bench.methods.common.adam import descend
from bench.methods.common.lessons import ranked_loss
from bench.methods.common.rays import Rays
from bench.methods.method import Scene
from bench.methods.opengaussian.clusters import Level, levels_from
from bench.methods.opengaussian.config import OpenGaussianConfig
from bench.methods.opengaussian.hierarchy import Hierarchy
from bench.methods.opengaussian.model import LeafModel
from bench.methods.opengaussian.supervision import Supervision, filled_in
from bench.store.cache import Arrays


@dataclass(frozen=True)
class OpenGaussian:
    config: OpenGaussianConfig

    version = 1
    model_type = LeafModel
    scales = SCALES

    def fit(self, scene: Scene, seed: int) -> LeafModel:
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        levels = {
            scale: self._level(Supervision.of(scene, depth, self.config, rng), rng, generator)
            for depth, scale in enumerate(SCALES)
        }
        longest_axes = scene.gaussians.scales.amax(dim=1).numpy()
        return LeafModel(levels, scene.gaussians.means.numpy(), longest_axes, self.config.selection)

    def load(self, arrays: Arrays) -> LeafModel:
        return LeafModel(levels_from(arrays), arrays["positions"], arrays["longest_axes"], self.config.selection)

    def _level(self, supervision: Supervision, rng: np.random.Generator, generator: torch.Generator) -> Level:
        config, influence = self.config, supervision.influence()

        def loss(step: int, rays: Rays, own: Tensor) -> Tensor:
            return ranked_loss(rays, own, config.pull, step >= config.hardest_from * config.features.steps)

        features = supervision.random_features(len(influence), rng)
        features = descend(features, supervision.rays, loss, config.features.steps, config.features.rate, generator)
        features = filled_in(features, supervision.positions, influence)

        hierarchy = Hierarchy(supervision, config, rng, generator)
        features, roots = hierarchy.roots(features)
        targets = supervision.targets(features, config.association.max_variance)
        features, leaves, is_shown = hierarchy.leaves(features, roots, targets)
        parents = roots[np.unique(leaves, return_index=True)[1]]
        return Level.named(supervision, leaves, features, targets, is_shown[:, parents], config.association)
