"""Clusters with language, one set for each scale: what OpenGaussian and InstanceGaussian both end with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from torch import Tensor

from bench.config import SCALES, Scale
from bench.methods.common.clustering import nearest_donors
from bench.methods.common.lessons import as_colours
from bench.methods.method import Click, Query
from bench.methods.opengaussian.association import find_matches, pooled
from bench.methods.opengaussian.config import AssociationConfig
from bench.methods.opengaussian.supervision import Supervision, Targets
from bench.store.cache import Arrays
from bench.vectors import group_means


@dataclass(frozen=True, eq=False)
class Level:
    clusters: Int[np.ndarray, "gaussians"]
    features: Float[np.ndarray, "gaussians d"]
    centres: Float[np.ndarray, "clusters d"]
    """The mean of each cluster's features."""
    language: Float[np.ndarray, "clusters e"]
    """Unit embeddings, or zero."""
    is_selectable: Bool[np.ndarray, "clusters"]
    """Matched in enough views to answer a text."""
    speakers: Int[np.ndarray, "gaussians"]
    """The cluster whose language labels each point, or -1."""

    @staticmethod
    def named(
        supervision: Supervision,
        clusters: Int[np.ndarray, "gaussians"],
        features: Float[Tensor, "gaussians d"],
        targets: Sequence[Targets],
        is_shown: Bool[np.ndarray, "views clusters"],
        config: AssociationConfig,
    ) -> Level:
        colours = group_means(as_colours(features).cpu().numpy(), clusters)
        matches = find_matches(supervision, clusters, colours, targets, is_shown, config)
        views, embedded = np.array(list(map(len, matches))), sum(s.embeddings is not None for s in supervision.sights)
        is_selectable, speaks = (views >= np.clip(embedded, 1, n) for n in (config.min_views, config.min_label_views))
        speakers = np.where(speaks[clusters], clusters, -1)
        if config.borrow:
            speakers = speakers[nearest_donors(supervision.positions, speakers >= 0)]
        learned, language = features.cpu().numpy(), pooled(matches, supervision.embedding_size, config)
        return Level(clusters, learned, group_means(learned, clusters), language, is_selectable, speakers)

    def members(self) -> sparse.csr_array:
        """(clusters, gaussians), boolean."""
        count = len(self.clusters)
        return sparse.csr_array((np.ones(count, bool), (self.clusters, np.arange(count))))

    def ranked(self, query: Query) -> Int[np.ndarray, "selectable"]:
        """The best first."""
        order = np.argsort(-(self.language @ query.embedding), kind="stable")
        return order[self.is_selectable[order]]

    def clicked(self, click: Click) -> Int[np.ndarray, "0..1"]:
        """The cluster of most weight in the pixel, if there is any."""
        weights = np.bincount(self.clusters[click.gaussians], click.weights)
        return np.argsort(-weights, kind="stable")[:1]


@dataclass(frozen=True, eq=False)
class ClusterModel:
    levels: Mapping[Scale, Level]

    def arrays(self) -> Arrays:
        return {f"{scale}.{name}": x for scale, level in self.levels.items() for name, x in vars(level).items()}

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        level = self.levels[scale]
        best = (level.language @ np.array([query.embedding for query in classes]).T).argmax(axis=1)
        # No language ties with every class, and the original gives a tie to the first.
        return np.where(level.speakers >= 0, best[level.speakers], 0)

    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "clusters e"]]:
        return self.levels[scale].speakers, self.levels[scale].language

    def illustrations(self) -> Mapping[str, np.ndarray]:
        features = {str(scale): level.features for scale, level in self.levels.items()}
        return features | {f"{scale} clusters": level.clusters for scale, level in self.levels.items()}


def levels_from(arrays: Arrays) -> Mapping[Scale, Level]:
    return {scale: Level(*(arrays[f"{scale}.{field.name}"] for field in fields(Level))) for scale in SCALES}
