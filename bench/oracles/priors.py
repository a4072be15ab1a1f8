"""Priors made from the truth, for tests and ceilings. A run that uses them is flagged as an oracle."""

import cv2
import numpy as np
from jaxtyping import Float, Int

from bench.datasets.dataset import HasSegments
from bench.oracles.config import OracleConfig
from bench.priors.masks import Masks
from bench.scene.view import View
from bench.store.cache import Arrays, Cache, Entry
from bench.store.digest import digest

_VERSION = 1
_DIMENSIONS = 256

Labels = Int[np.ndarray, "height width"]


class OraclePriors:
    """A text's embedding is a random direction of its own; a mask's is the mean of its pixels' true names."""

    def __init__(self, dataset: HasSegments, scene: str, config: OracleConfig, cache: Cache) -> None:
        self.dataset, self.scene, self.config, self.cache = dataset, scene, config, cache

    def masks(self, view: View) -> Entry:
        segments = self.dataset.segments(self.scene, view.name)
        rng = _generator(self.config.seed, view.name)
        inputs = ("oracle", _VERSION, self.config, view.name, segments)
        return self.cache.entry("masks", inputs, lambda: vars(corrupted(segments.labels, self.config, rng)))

    def embeddings(self, view: View, masks: Entry) -> Entry:
        def compute() -> Arrays:
            segments, found = self.dataset.segments(self.scene, view.name), Masks(**masks.load())
            shares = np.zeros((len(found), len(segments.names)), np.float32)
            np.add.at(shares, (found.labels[found.labels >= 0], segments.labels[found.labels >= 0]), 1)
            sums = shares @ np.array([self.embed_text(name) for name in segments.names])
            return {"embeddings": sums / np.linalg.norm(sums, axis=1, keepdims=True)}

        return self.cache.entry("embeddings", masks.key, compute)

    @staticmethod
    def embed_text(text: str) -> Float[np.ndarray, "d"]:
        direction = _generator(text).standard_normal(_DIMENSIONS, np.float32)
        return direction / np.linalg.norm(direction)


def corrupted(truth: Int[np.ndarray, "3 height width"], config: OracleConfig, rng: np.random.Generator) -> Masks:
    labels, count = np.full(truth.shape, -1), 0
    for depth, true_level in enumerate(truth):
        level, parents = true_level.astype(int), truth[depth - 1] if depth else np.zeros_like(true_level)
        for segment in np.unique(level[level >= 0]):
            if rng.random() < config.under_segmentation:
                _merge(level, segment, parents, rng)
        for segment in np.unique(level[level >= 0]):
            if rng.random() < config.over_segmentation:
                _cut(level, segment, rng)
        present, numbers = np.unique(level[level >= 0], return_inverse=True)
        labels[depth][level >= 0] = count + numbers
        count += len(present)
    return Masks.from_labels(labels, count)


def _merge(level: Labels, segment: int, parents: Labels, rng: np.random.Generator) -> None:
    inside = level == segment
    around = cv2.dilate(inside.view(np.uint8), np.ones((3, 3))).view(bool) & ~inside & (level >= 0)
    siblings = np.unique(level[around & (parents == parents[inside][0])])
    if len(siblings):
        level[inside] = rng.choice(siblings)


def _cut(level: Labels, segment: int, rng: np.random.Generator) -> None:
    pixels = np.argwhere(level == segment)
    beyond = (pixels - pixels.mean(axis=0)) @ rng.normal(size=2) > 0
    level[tuple(pixels[beyond].T)] = level.max() + 1


def _generator(*parts: object) -> np.random.Generator:
    return np.random.default_rng(int(digest(parts), 16))
