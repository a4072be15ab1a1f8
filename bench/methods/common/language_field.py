"""A short code on each Gaussian, and a decoder from any blend of codes to language."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from bench.config import SCALES, Scale
from bench.methods.common.perceptron import Perceptron
from bench.methods.method import Query, Scene, Selection
from bench.metrics.relevancy import NEGATIVES, relevancy
from bench.priors.source import SegmentedView
from bench.store.cache import Arrays
from bench.vectors import in_chunks, lengths, unit

_EVEN = 0.5  # The relevancy of something as like the query as it is like a negative text.


def embedded_views(scene: Scene) -> dict[SegmentedView, Float[np.ndarray, "masks d"]]:
    """Those with any mask, and their embeddings."""
    embedded = {view: own for view in scene.views if (own := view.embeddings()) is not None and len(own)}
    if not embedded:
        raise ValueError("No embedded view has a mask, so there is no language to learn.")
    return embedded


def negatives(scene: Scene) -> Float[np.ndarray, "negatives d"]:
    return np.array([scene.embed_text(text) for text in NEGATIVES])


@dataclass(frozen=True, eq=False)
class LanguageField(ABC):
    """A code decodes to a mixture of a few vectors, so cosines need no embedding to be made for each pixel."""

    levels: Float[np.ndarray, "scales gaussians c"]
    decoder: Perceptron
    basis: Float[np.ndarray, "vectors d"]
    negatives: Float[np.ndarray, "negatives d"]
    cut: float
    """How far from an even relevancy to the scene's greatest a selected Gaussian's must be."""

    @abstractmethod
    def mixtures(self, codes: Float[np.ndarray, "n c"]) -> Float[np.ndarray, "n vectors"]:
        """Of unit codes."""

    def arrays(self) -> Arrays:
        return {"levels": self.levels, "basis": self.basis, "negatives": self.negatives, **self.decoder.arrays()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, cut: float) -> Self:
        return cls(arrays["levels"], Perceptron.from_arrays(arrays), arrays["basis"], arrays["negatives"], cut)

    def codes(self, scale: Scale) -> Float[np.ndarray, "gaussians c"]:
        return self.levels[SCALES.index(scale)]

    def cosines(self, codes: Float[np.ndarray, "n c"], texts: Float[np.ndarray, "t d"]) -> Float[np.ndarray, "n t"]:
        # With basis' = QR, a mixture m has the length of m R', which is no longer than m.
        products, factor = self.basis @ texts.T, np.linalg.qr(self.basis.T).R.T

        def compare(chunk: np.ndarray) -> np.ndarray:
            mixtures = self.mixtures(unit(chunk))
            return mixtures @ products * (chunk.any(axis=1, keepdims=True) / lengths(mixtures @ factor))

        return in_chunks(compare, codes)

    def select_by_text(self, query: Query, scale: Scale) -> Selection:
        """Nothing, if every Gaussian is more like a negative text."""
        cosines = self.cosines(self.codes(scale), np.vstack([query.embedding, self.negatives]))
        excess = relevancy(cosines[:, 0], cosines[:, 1:].max(axis=1)) - _EVEN
        return excess > self.cut * excess.max(initial=0)

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        texts = np.array([query.embedding for query in classes])
        return self.cosines(self.codes(scale), texts).argmax(axis=1)

    def illustrations(self) -> Mapping[str, np.ndarray]:
        return dict(zip(SCALES, unit(self.levels.astype(np.float32)), strict=False))
