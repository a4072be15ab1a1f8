"""The cascade: learn, cluster, and repeat inside each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int

from bench.config import SCALES, Scale
from bench.methods.common.clustering import cluster, groups, nearest_donors
from bench.methods.common.language import associate, companions
from bench.methods.common.lessons import Lesson
from bench.methods.common.sight import Sight
from bench.methods.common.training import train
from bench.methods.method import Scene
from bench.methods.treegs import csd
from bench.methods.treegs.config import TreeGaussianConfig
from bench.methods.treegs.denoising import denoise
from bench.methods.treegs.model import Level, TreeModel
from bench.methods.treegs.stage import Stage
from bench.progress import track
from bench.store.cache import Arrays

_JITTER = 0.05  # Push cannot part prototypes that coincide, as they do in a node after a stage of pull.


@dataclass(frozen=True)
class TreeGaussian:
    config: TreeGaussianConfig

    version = 1
    model_type = TreeModel

    @property
    def scales(self) -> Sequence[Scale]:
        return [scale for scale in SCALES if scale == "whole" or scale in self.config.cascade]

    def fit(self, scene: Scene, seed: int) -> TreeModel:
        cascade = _Cascade(scene, self.config, seed)
        levels = [cascade.global_level()]
        for scale in self.config.cascade:
            levels.append(cascade.local_level(levels[-1], SCALES.index(scale)) if self.config.local else levels[0])
        return TreeModel(tuple(levels), self.config)

    def load(self, arrays: Arrays) -> TreeModel:
        return TreeModel.from_arrays(arrays, self.config)


class _Cascade:
    def __init__(self, scene: Scene, config: TreeGaussianConfig, seed: int) -> None:
        self.gaussians, self.device, self.config = scene.gaussians.to(scene.device), scene.device, config
        self.positions = scene.gaussians.means.numpy()
        self.rng, self.generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        self.sights = [Sight.of(view, self.gaussians, config.tree) for view in track(scene.views, "Building trees")]

    def global_level(self) -> Level:
        everything = np.zeros(len(self.gaussians), np.int32)
        stage = Stage(self.gaussians, everything, 0, self.config.global_stage, self.config)
        optimal = np.array([csd.Mode.OPTIMAL])
        lessons = [stage.lesson(s, s.areas(0)[None] > 0, optimal, self.rng) for s in track(self.sights, "Tracing")]
        # As in OpenGaussian. From a start of mean zero, pull is content with noise that blends to nothing.
        start = self.rng.random((len(everything), self.config.dimensions))
        features, influence = self._learn(stage, start, lessons)
        features += self.config.clusters.noise * features.std(axis=0) * self.rng.normal(size=features.shape)  # (8)
        return self._divide(stage, features, influence, [self.config.clusters.roots])

    def local_level(self, above: Level, level: int) -> Level:
        count = len(above.parents)
        matches = [
            csd.matched_masks(s.overlaps(level, s.visible_nodes(above.nodes), slice(None), count), s.areas(level))
            for s in self.sights
        ]
        splits = np.array([matched.sum(axis=1) for matched in matches])  # (views, nodes)
        reference = csd.reference_splits(splits, self.config.csd_window) if self.config.csd else splits
        children = reference.max(axis=0).clip(1, self.config.clusters.max_children)

        # Nodes share no Gaussians, so training them all at once equals training each alone.
        stage = Stage(self.gaussians, above.nodes, level, self.config.local_stage, self.config)
        views = list(zip(self.sights, matches, csd.modes(splits, reference), strict=True))
        lessons = [
            stage.lesson(sight, matched & (children > 1)[:, None], modes, self.rng)
            for sight, matched, modes in track(views, "Tracing")
        ]
        start = (
            above.features + _JITTER * self.rng.normal(size=above.features.shape) * (children > 1)[above.nodes, None]
        )
        return self._divide(stage, *self._learn(stage, start, lessons), children)

    def _learn(
        self, stage: Stage, start: Float[np.ndarray, "gaussians f"], offered: Sequence[Lesson | None]
    ) -> tuple[Float[np.ndarray, "gaussians f"], Float[np.ndarray, "gaussians"]]:
        """Features, and each Gaussian's influence on the rays. One with none takes its nearest neighbour's feature."""
        lessons = [lesson for lesson in offered if lesson]
        initial = torch.nn.functional.normalize(torch.tensor(start, dtype=torch.float32, device=self.device), dim=1)
        features = train(initial, lessons, stage.training, self.generator).cpu().numpy()
        influence = np.zeros(len(features), np.float32)
        for lesson in lessons:
            influence[lesson.members.cpu().numpy()] += lesson.rays.influence().cpu().numpy()
        return features[nearest_donors(self.positions, influence > 0, stage.nodes)], influence

    def _divide(
        self, stage: Stage, features: np.ndarray, influence: np.ndarray, children: Int[np.ndarray, "nodes"] | list[int]
    ) -> Level:
        config = self.config
        nodes = np.empty(len(features), np.int32)
        parents: list[int] = []
        for parent, (own, count) in enumerate(zip(groups(stage.nodes), children, strict=True)):
            inner = cluster(
                features[own], self.positions[own], influence[own], count, config.clusters.position_weight, self.rng
            )
            nodes[own] = len(parents) + inner
            parents += [parent] * (inner.max() + 1)

        kept = np.ones(len(nodes), bool)
        for own in track(groups(nodes) if config.denoise.enabled else [], "Denoising"):
            kept[own] = denoise(self.positions[own], features[own], config.denoise)
        language = associate(self.gaussians, nodes, features, self.sights, stage.level, config.language)
        together = companions(nodes, self.sights, stage.level, config.language.min_agreement)
        speakers = nodes[nearest_donors(self.positions, kept & np.any(language, axis=1)[nodes])]
        return Level(nodes, features, kept, speakers, np.array(parents), language, together)
