"""Learn features on anchors, cut the scene too finely, merge bottom-up and name the instances: once for each scale."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from bench.config import SCALES
from bench.methods.common.lessons import as_colours
from bench.methods.instancegaussian.config import InstanceGaussianConfig
from bench.methods.instancegaussian.grouping import anchor_owners, merge, over_segment
from bench.methods.instancegaussian.model import InstanceModel
from bench.methods.instancegaussian.sharing import SharedFeatures
from bench.methods.method import Scene
from bench.methods.opengaussian.clusters import Level, levels_from
from bench.methods.opengaussian.supervision import Supervision, filled_in
from bench.store.cache import Arrays
from bench.vectors import group_means


@dataclass(frozen=True)
class InstanceGaussian:
    config: InstanceGaussianConfig

    version = 1
    model_type = InstanceModel
    scales = SCALES

    def fit(self, scene: Scene, seed: int) -> InstanceModel:
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        levels = {
            scale: self._level(Supervision.of(scene, depth, self.config, rng), rng, generator)
            for depth, scale in enumerate(SCALES)
        }
        return InstanceModel(levels)

    def load(self, arrays: Arrays) -> InstanceModel:
        return InstanceModel(levels_from(arrays))

    def _level(self, supervision: Supervision, rng: np.random.Generator, generator: torch.Generator) -> Level:
        config = self.config
        shared_by = partial(SharedFeatures, supervision, config=config, rng=rng, generator=generator)
        anchors = anchor_owners(supervision.positions, config.children, rng)
        positions = group_means(supervision.positions, anchors)
        learner = shared_by(anchors)
        learner.learn_anchors()
        features = filled_in(learner.values, positions, np.bincount(anchors, supervision.influence()))

        segments = over_segment(features.cpu().numpy(), config.frequency * positions, config.segments, rng)
        learner = shared_by(segments[anchors])
        learner.learn_codes(config.segment_codes)

        of_segment = merge(segments, positions, as_colours(learner.values).cpu().numpy(), config.merge)
        instances = of_segment[segments[anchors]]
        learner = shared_by(instances)
        learner.learn_codes(config.instance_codes)

        codes = learner.of_gaussians()
        targets = supervision.targets(codes, config.association.max_variance)
        is_shown = np.ones((len(targets), len(learner.values)), bool)
        return Level.named(supervision, instances, codes, targets, is_shown, config.association)
