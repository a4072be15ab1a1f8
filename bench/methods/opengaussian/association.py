"""Each cluster, drawn alone, takes the language of the masks that agree with it in outline and in feature."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial.distance import cdist

from bench.methods.common.language import silhouette_ious
from bench.methods.opengaussian.config import AssociationConfig
from bench.methods.opengaussian.supervision import Supervision, Targets
from bench.vectors import unit

_MEDIAN_OF = 5

Match = tuple[int, Float[np.ndarray, "e"]]
"""A mask's area and its embedding."""


def find_matches(
    supervision: Supervision,
    clusters: Int[np.ndarray, "gaussians"],
    colours: Float[np.ndarray, "clusters d"],
    targets: Sequence[Targets],
    is_shown: Bool[np.ndarray, "views clusters"],
    config: AssociationConfig,
) -> list[list[Match]]:
    """For each cluster, its best mask in each view where that is good enough."""
    matches: list[list[Match]] = [[] for _ in colours]
    for sight, target, shown in zip(supervision.sights, targets, is_shown, strict=True):
        if sight.embeddings is None:
            continue
        ious = silhouette_ious(supervision.gaussians, sight, 0, clusters, len(colours), config.alpha)
        scores = ious * (1 - cdist(colours, target.means, "cityblock")) * target.kept
        areas = sight.areas(0)
        for cluster in np.flatnonzero(shown & (scores.max(axis=1) > config.min_score)):
            mask = scores[cluster].argmax()
            matches[cluster].append((areas[mask], sight.embeddings[mask]))
    return matches


def pooled(matches: Sequence[Sequence[Match]], size: int, config: AssociationConfig) -> Float[np.ndarray, "clusters e"]:
    """Unit embeddings, or zero without a match."""
    language = np.zeros((len(matches), size), np.float32)
    for row, own in zip(language, matches, strict=True):
        if embeddings := [embedding for _, embedding in sorted(own, key=lambda match: -match[0])]:
            row[:] = np.mean(embeddings, 0) if config.pooling == "mean" else np.median(embeddings[:_MEDIAN_OF], 0)
    return unit(language)
