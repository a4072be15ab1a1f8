"""The learned field, asked at the size of the masks around a click."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float

from bench.config import SCALES, Scale
from bench.methods.common.affinity_field import AffinityField
from bench.methods.common.perceptron import Perceptron
from bench.methods.garfield.sizes import normal_scores
from bench.methods.method import Click
from bench.store.cache import Arrays
from bench.vectors import in_chunks, unit


@dataclass(frozen=True, eq=False)
class Head:
    network: Perceptron
    quantiles: Float[np.ndarray, "quantiles"]

    def __call__(self, features: Float[np.ndarray, "n f"], sizes: np.ndarray | float) -> Float[np.ndarray, "n a"]:
        """Unit affinity vectors, at one size or at a size each."""
        scores = normal_scores(torch.as_tensor(sizes, dtype=torch.float32), torch.from_numpy(self.quantiles)).numpy()
        inputs = np.column_stack([features, np.broadcast_to(scores, len(features))])
        return in_chunks(lambda chunk: unit(self.network(chunk)), inputs)


@dataclass(frozen=True, eq=False)
class GarfieldModel(AffinityField):
    head: Head
    sizes: Float[np.ndarray, "scales gaussians"]
    """At which a click on each Gaussian is answered."""

    def arrays(self) -> Arrays:
        return {**super().arrays(), **self.head.network.arrays(), "quantiles": self.head.quantiles, "sizes": self.sizes}

    def _cosines(self, click: Click, scale: Scale) -> Float[np.ndarray, "gaussians"]:
        size = np.average(self.sizes[SCALES.index(scale), click.gaussians], weights=click.weights)
        return self.head(self.features, size) @ self.head(self.blended(click)[None], size)[0]

    def illustrations(self) -> Mapping[str, np.ndarray]:
        return {scale: self.head(self.features, sizes) for scale, sizes in zip(SCALES, self.sizes, strict=True)}
