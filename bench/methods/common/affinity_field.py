"""Features that say only what belongs together. A text reaches them by a click on the mask most like it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
from jaxtyping import Float, Int

from bench.config import SCALES, Scale
from bench.methods.common.clustering import groups
from bench.methods.common.field_config import AffinityConfig, Thresholds
from bench.methods.common.sight import Sight
from bench.methods.method import Click, Query, Scene, Selection
from bench.progress import track
from bench.store.cache import Arrays
from bench.vectors import in_chunks, unit

_MIN_VIEWS = 2


@dataclass(frozen=True, eq=False)
class Landmarks:
    """A click for each embedded mask of one level, on the Gaussian whose feature is most typical of it."""

    gaussians: Int[np.ndarray, "landmarks"]
    language: Float[np.ndarray, "landmarks d"]
    nearest: Int[np.ndarray, "gaussians"]
    """Each Gaussian's most similar landmark, or -1 if there are none."""


def embedded_sights(scene: Scene, config: AffinityConfig) -> list[Sight]:
    gaussians, views = scene.gaussians.to(scene.device), [view for view in scene.views if view.embedding_entry]
    return [Sight.of(view, gaussians, config.tree) for view in track(views, "Finding clicks")]


def find_landmarks(
    sights: Sequence[Sight], scale: Scale, features: Float[np.ndarray, "gaussians f"], config: AffinityConfig
) -> Landmarks:
    """`features` have unit length."""
    found = []
    for view, sight in enumerate(sights):
        assert sight.embeddings is not None
        width, shown = sight.embeddings.shape[1], sight.shown >= 0
        owners = sight.shown[shown]
        for mask, pixels in enumerate(groups(sight.masks(SCALES.index(scale))[shown] + 1)[1:]):
            if len(pixels):
                own, counts = np.unique(owners[pixels], return_counts=True)
                typical = own[(features[own] @ (counts @ features[own])).argmax()]
                found.append((typical, sight.embeddings[mask], view, len(pixels)))
    if not found:
        return Landmarks(np.zeros(0, int), np.zeros((0, width), np.float32), np.full(len(features), -1))

    gaussians, language, views, areas = map(np.array, zip(*found, strict=True))
    if config.consensus:
        clicked = features[gaussians]
        agree = in_chunks(lambda chunk: chunk @ clicked.T > getattr(config.thresholds, scale), clicked)
        votes = np.sqrt(areas, dtype=np.float32)[:, None] * language
        witnesses = np.logical_or.reduceat(agree, np.unique(views, return_index=True)[1], axis=1).sum(axis=1)
        confirmed = witnesses >= min(_MIN_VIEWS, witnesses.max())
        gaussians, language = gaussians[confirmed], unit(in_chunks(lambda chunk: chunk @ votes, agree[confirmed]))
    clicked = features[gaussians]
    return Landmarks(gaussians, language, in_chunks(lambda chunk: (chunk @ clicked.T).argmax(axis=1), features))


def stored_landmarks(arrays: Arrays) -> dict[Scale, Landmarks]:
    return {s: Landmarks(*(arrays[f"{s}.{field.name}"] for field in fields(Landmarks))) for s in SCALES}


@dataclass(frozen=True, eq=False)
class AffinityField(ABC):
    landmarks: Mapping[Scale, Landmarks]
    thresholds: Thresholds
    features: Float[np.ndarray, "gaussians f"]
    """At unit length."""

    @abstractmethod
    def _cosines(self, click: Click, scale: Scale) -> Float[np.ndarray, "gaussians"]: ...

    def arrays(self) -> Arrays:
        landmarks = {f"{s}.{name}": x for s, own in self.landmarks.items() for name, x in vars(own).items()}
        return landmarks | {"features": self.features}

    def blended(self, click: Click) -> Float[np.ndarray, "f"]:
        return unit(click.weights @ self.features[click.gaussians])

    def affinities(self, click: Click, scale: Scale) -> Float[np.ndarray, "gaussians"]:
        """Cosines with the clicked pixel; the least that there is, if nothing is drawn in it."""
        return self._cosines(click, scale) if len(click.gaussians) else np.full(len(self.features), -1.0)

    def click_for(self, query: Query, scale: Scale) -> Click:
        own = self.landmarks[scale]
        best = own.gaussians[np.argsort(-own.language @ query.embedding, kind="stable")[:1]]
        return Click(best, np.ones(len(best), np.float32))

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        return self.affinities(click, scale) > getattr(self.thresholds, scale)

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        return self.select_by_click(self.click_for(query, scale), scale)

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        nearest, language = self.language(scale)
        return np.append((language @ np.array([query.embedding for query in classes]).T).argmax(axis=1), -1)[nearest]

    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "landmarks d"]]:
        return self.landmarks[scale].nearest, self.landmarks[scale].language
