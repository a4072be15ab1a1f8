"""The learned tree of Gaussians, and the queries that it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from bench.config import Scale
from bench.methods.method import Click, Query, Selection
from bench.methods.treegs.config import TreeGaussianConfig
from bench.store.cache import Arrays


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
    language: Float[np.ndarray, "nodes d"]
    """Unit embeddings, or zero."""
    companions: Bool[np.ndarray, "nodes nodes"]
    """Which nodes are pieces of one thing."""

    @property
    def is_named(self) -> Bool[np.ndarray, "nodes"]:
        return np.any(self.language, axis=1)

    def select_best(self, scores: Float[np.ndarray, "nodes"], eligible: Bool[np.ndarray, "nodes"]) -> Selection:
        """The eligible node of highest score, with the other pieces of the same thing; nothing if there is none."""
        best = np.where(eligible, scores, -np.inf).argmax()
        return self.companions[best][self.nodes] & self.kept & eligible[best]


@dataclass(frozen=True, eq=False)
class TreeModel:
    levels: tuple[Level, ...]
    """That of the global stage, then one for each local stage."""
    config: TreeGaussianConfig

    def arrays(self) -> Arrays:
        return {f"{depth}.{name}": x for depth, level in enumerate(self.levels) for name, x in vars(level).items()}

    @staticmethod
    def from_arrays(arrays: Arrays, config: TreeGaussianConfig) -> TreeModel:
        depths = range(1 + len(config.cascade))
        return TreeModel(
            tuple(Level(*(arrays[f"{d}.{field.name}"] for field in fields(Level))) for d in depths), config
        )

    def level(self, scale: Scale) -> Level:
        """The deepest that masks of this scale supervised."""
        return dict(zip(("whole", *self.config.cascade), self.levels, strict=True))[scale]

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        level = self.level(scale)
        return level.select_best(level.language @ query.embedding, level.is_named)

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        level = self.level(scale)
        weights = np.bincount(level.nodes[click.gaussians], click.weights, len(level.parents))
        return level.select_best(weights, weights > 0)

    def groups(self, scale: Scale) -> sparse.csr_array:
        level = self.level(scale)
        kept = np.flatnonzero(level.kept)
        shape = (len(level.parents), len(level.nodes))
        members = sparse.csr_array((np.ones(len(kept), bool), (level.nodes[kept], kept)), shape)
        return sparse.csr_array(np.unique(level.companions, axis=0)) @ members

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
