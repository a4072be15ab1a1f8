"""The cascade: learn, cluster, and repeat inside each cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int

from bench.config import SCALES, Scale
from bench.methods.common.clustering import cluster, groups, nearest_donors
from bench.methods.common.config import RayConfig
from bench.methods.common.language import associate, companions
from bench.methods.common.sight import Sight
from bench.methods.method import Scene
from bench.methods.treegs import csd
from bench.methods.treegs.config import TreeGaussianConfig
from bench.methods.treegs.denoising import denoise
from bench.methods.treegs.model import Level, TreeModel
from bench.methods.treegs.stage import Stage
from bench.progress import track
from bench.store.cache import Arrays

_JITTER = 0.05  # Push cannot part prototypes that coincide, as they do in a node after a stage of pull.
_KEPT_PROJECTIONS = 8_000_000  # of a Gaussian in a view; about 500 MB
_LEARNING, _NOISE, _CLUSTERING = range(3)


@dataclass(frozen=True)
class TreeGaussian:
    config: TreeGaussianConfig

    version = 3
    model_type = TreeModel

    @property
    def scales(self) -> Sequence[Scale]:
        return [scale for scale in SCALES if scale == "whole" or scale in self.config.cascade]

    def fit(self, scene: Scene, seed: int) -> TreeModel:
        cascade = _Cascade(scene, self.config.sized_for(len(scene.gaussians)), seed)
        levels = [cascade.global_level()]
        for depth, scale in enumerate(self.config.cascade, 1):
            levels.append(
                cascade.local_level(depth, levels[-1], SCALES.index(scale)) if self.config.local else levels[0]
            )
        return TreeModel(tuple(levels), self.config)

    def load(self, arrays: Arrays) -> TreeModel:
        return TreeModel.from_arrays(arrays, self.config)


class _Cascade:
    def __init__(self, scene: Scene, config: TreeGaussianConfig, seed: int) -> None:
        self.gaussians, self.remember, self.config = scene.gaussians.to(scene.device), scene.remember, config
        self.positions, self.seed = scene.gaussians.means.numpy(), seed
        keep = len(self.gaussians) * len(scene.views) <= _KEPT_PROJECTIONS
        views = track(scene.views, "Building trees")
        self.sights = [Sight.of(view, self.gaussians, config.tree, keep) for view in views]

    def global_level(self) -> Level:
        config = self.config
        stage = Stage(self.gaussians, np.zeros(len(self.gaussians), np.int32), 0, config.global_stage, config)

        def learn(rng: np.random.Generator) -> Arrays:
            # As in OpenGaussian. From a start of mean zero, pull is content with noise that blends to nothing.
            start = rng.random((len(self.gaussians), config.dimensions))
            modes = np.full((len(self.sights), 1), csd.Mode.OPTIMAL)
            return stage.learn(start, self.sights, lambda sight: sight.areas(0)[None] > 0, modes, rng)

        learned = self._remembered(0, stage, config.dimensions, learn)
        features = learned["features"]
        noise = self._rng(0, _NOISE).standard_normal(features.shape, np.float32)
        features = features + config.clusters.noise * features.std(axis=0) * noise  # (8)
        return self._divide(0, stage, features, learned["influence"], np.array([config.clusters.roots]))

    def local_level(self, depth: int, above: Level, level: int) -> Level:
        config = self.config

        def matched(sight: Sight) -> Bool[np.ndarray, "nodes masks"]:
            return csd.matched_masks(sight.visible_overlaps(level, above.nodes, len(above.parents)), sight.areas(level))

        splits = np.array([matched(sight).sum(axis=1) for sight in self.sights])  # (views, nodes)
        reference = csd.reference_splits(splits, config.csd_window) if config.csd else splits
        children, modes = reference.max(axis=0).clip(1, config.clusters.max_children), csd.modes(splits, reference)
        divides = children[:, None] > 1

        # Nodes share no Gaussians, so training them all at once equals training each alone.
        stage = Stage(self.gaussians, above.nodes, level, config.local_stage, config)

        def learn(rng: np.random.Generator) -> Arrays:
            start = above.features + _JITTER * rng.normal(size=above.features.shape) * divides[above.nodes]
            return stage.learn(start, self.sights, lambda sight: matched(sight) & divides, modes, rng)

        learned = self._remembered(depth, stage, (above.features, divides, modes), learn)
        return self._divide(depth, stage, learned["features"], learned["influence"], children)

    def _remembered(
        self, depth: int, stage: Stage, given: object, learn: Callable[[np.random.Generator], Arrays]
    ) -> Arrays:
        """Keyed by just what learning reads, so that a change to anything else reuses it."""
        rays = {
            name: getattr(self.config, name) for name in (*RayConfig.model_fields, "views", "region", "min_support")
        }
        inputs = (self.seed, depth, self.config.tree, rays, stage.nodes, stage.level, stage.training, given)
        return self.remember("features", inputs, partial(learn, self._rng(depth, _LEARNING)))

    def _rng(self, depth: int, purpose: int) -> np.random.Generator:
        """A stream of its own, which does not depend on whether earlier work was done or remembered."""
        return np.random.default_rng([depth, purpose, self.seed])

    def _divide(
        self,
        depth: int,
        stage: Stage,
        features: Float[np.ndarray, "gaussians f"],
        influence: Float[np.ndarray, "gaussians"],
        children: Int[np.ndarray, "nodes"],
    ) -> Level:
        config, rng = self.config, self._rng(depth, _CLUSTERING)
        nodes = np.empty(len(features), np.int32)
        parents: list[int] = []
        for parent, (own, count) in enumerate(zip(groups(stage.nodes), children, strict=True)):
            position_weight = config.clusters.position_weight
            inner = cluster(features[own], self.positions[own], influence[own], count, position_weight, rng)
            nodes[own] = len(parents) + inner
            parents += [parent] * (inner.max() + 1)

        kept = np.ones(len(nodes), bool)
        for own in track(groups(nodes) if config.denoise.enabled else [], "Denoising"):
            kept[own] = denoise(self.positions[own], features[own], config.denoise)
        language = associate(self.gaussians, nodes, features, self.sights, stage.level, config.language)
        together = companions(nodes, self.sights, stage.level, config.language.min_agreement)
        speakers = nodes[nearest_donors(self.positions, kept & np.any(language, axis=1)[nodes])]
        return Level(nodes, features, kept, speakers, np.array(parents), language, together)
