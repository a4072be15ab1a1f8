"""The learned tree of Gaussians, and the queries that it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from jaxtyping import Bool, Float, Int

from bench.config import Scale
from bench.methods.method import Click, Query, Selection
from bench.methods.treegs.config import TreeGaussianConfig
from bench.store.cache import Arrays

# OpenGaussian's selection rule.
_RANKS = 10
_FEATURE_DISTANCE = 0.9


@dataclass(frozen=True, eq=False)
class Level:
    """The nodes at one depth. Every Gaussian is in one, and a node's Gaussians share their node at each depth above."""

    nodes: Int[np.ndarray, "gaussians"]
    features: Float[np.ndarray, "gaussians f"]
    kept: Bool[np.ndarray, "gaussians"]
    """False for what denoising dropped."""
    speakers: Int[np.ndarray, "gaussians"]
    """The node whose language labels each point: its own, or if it was dropped or has none, the nearest that has."""
    parents: Int[np.ndarray, "nodes"]
    centres: Float[np.ndarray, "nodes f"]
    """Mean features."""
    language: Float[np.ndarray, "nodes d"]
    """Unit embeddings, or zero."""
    companions: Bool[np.ndarray, "nodes nodes"]
    """Which nodes are pieces of one thing."""

    @property
    def is_named(self) -> Bool[np.ndarray, "nodes"]:
        return np.any(self.language, axis=1)

    def gaussians_of(self, nodes: Int[np.ndarray, "chosen"]) -> Selection:
        return np.isin(np.arange(len(self.parents)), nodes)[self.nodes] & self.kept


@dataclass(frozen=True, eq=False)
class TreeModel:
    levels: tuple[Level, ...]
    """That of the global stage, then one for each local stage."""
    config: TreeGaussianConfig

    def arrays(self) -> Arrays:
        return {f"{depth}.{name}": x for depth, level in enumerate(self.levels) for name, x in vars(level).items()}

    @staticmethod
    def from_arrays(arrays: Arrays, config: TreeGaussianConfig) -> "TreeModel":
        depths = range(1 + len(config.cascade))
        return TreeModel(
            tuple(Level(*(arrays[f"{d}.{field.name}"] for field in fields(Level))) for d in depths), config
        )

    def level(self, scale: Scale) -> Level:
        """The deepest that masks of this scale supervised."""
        return dict(zip(("whole", *self.config.cascade), self.levels, strict=True))[scale]

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        """The most similar node, with the other pieces of the same thing."""
        level = self.level(scale)
        named = np.flatnonzero(level.is_named)
        ranked = named[np.argsort(-level.language[named] @ query.embedding, kind="stable")]
        if self.config.language.selection == "masks":
            return level.gaussians_of(np.nonzero(level.companions[ranked[:1]])[1])
        distances = np.linalg.norm(level.centres[ranked] - level.centres[ranked[:1]], axis=1)
        return level.gaussians_of(ranked[:_RANKS][distances[:_RANKS] < _FEATURE_DISTANCE])

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        """The node of most weight in the pixel, with the other pieces of the same thing."""
        level = self.level(scale)
        weights = np.bincount(level.nodes[click.gaussians], click.weights, minlength=1)
        return level.gaussians_of(np.flatnonzero(level.companions[weights.argmax()] & weights.any()))

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        level = self.level(scale)
        best = (level.language @ np.array([query.embedding for query in classes]).T).argmax(axis=1)
        return np.where(level.is_named, best, -1)[level.speakers]

    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "nodes d"]]:
        level = self.level(scale)
        return np.where(level.is_named[level.speakers], level.speakers, -1), level.language

    def illustrations(self) -> Mapping[str, np.ndarray]:
        titles = ["global", *(f"{depth} {scale}" for depth, scale in enumerate(self.config.cascade, 1))]
        titled = list(zip(titles, self.levels, strict=True))
        return {title: level.features for title, level in titled} | {
            f"{title} nodes": np.where(level.kept, level.nodes, -1) for title, level in titled
        }
