"""f = W'y / W'1, where y is the embedding of the mask over each pixel and W is the blend weights."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from bench.config import SCALES, Scale
from bench.methods.common.clustering import nearest_donors
from bench.methods.common.language_field import LanguageField, embedded_views, negatives
from bench.methods.common.lifting import mask_masses, stride_for
from bench.methods.common.perceptron import Perceptron
from bench.methods.lift.config import LiftConfig
from bench.methods.method import Click, Scene, Selection
from bench.progress import track
from bench.store.cache import Arrays
from bench.vectors import unit


@dataclass(frozen=True, eq=False)
class LiftModel(LanguageField):
    """A code is an embedding's coordinates in an orthonormal basis, so the decoder has no layers."""

    click_cosine: float = 1

    def mixtures(self, codes: Float[np.ndarray, "n rank"]) -> Float[np.ndarray, "n rank"]:
        return codes

    def codes(self, scale: Scale) -> Float[np.ndarray, "gaussians rank"]:
        return super().codes(scale).astype(np.float32)

    def select_by_click(self, click: Click, scale: Scale) -> Selection:
        """All of an encoder's embeddings are much alike, so what they share is taken away first."""
        codes = self.codes(scale)
        codes = unit(codes - codes.mean(axis=0))
        return codes @ unit(click.weights @ codes[click.gaussians]) > self.click_cosine


@dataclass(frozen=True)
class Lift:
    config: LiftConfig

    version = 1
    model_type = LiftModel
    scales = SCALES

    def fit(self, scene: Scene, seed: int) -> LiftModel:
        config, gaussians = self.config, scene.gaussians.to(scene.device)
        embedded = embedded_views(scene)
        basis = principal_directions(np.concatenate(list(embedded.values())), config.rank)
        sums = np.zeros((len(SCALES), len(gaussians), len(basis)), np.float32)
        for view, embeddings in track(embedded.items(), "Lifting"):
            masks, camera = view.masks()
            stride = stride_for(camera, config.rays)
            lifted = mask_masses(gaussians, camera, masks.labels, len(masks), stride, config.min_weight)
            for level, masses in zip(sums, lifted.levels, strict=True):
                met = np.unique(masses.indices)
                level[met] += masses.T.tocsr()[met] @ (embeddings @ basis.T)

        # Only directions are compared, so making each sum a unit vector stands for dividing by W'1.
        positions = scene.gaussians.means.numpy()
        levels = [unit(level).astype(np.float16)[nearest_donors(positions, np.any(level, axis=1))] for level in sums]
        return LiftModel(np.stack(levels), Perceptron(()), basis, negatives(scene), config.cut, config.click_cosine)

    def load(self, arrays: Arrays) -> LiftModel:
        return replace(LiftModel.from_arrays(arrays, self.config.cut), click_cosine=self.config.click_cosine)


def principal_directions(embeddings: Float[np.ndarray, "masks d"], rank: int) -> Float[np.ndarray, "rank d"]:
    """The orthonormal rows that best span the embeddings, and so any mean of them."""
    return np.ascontiguousarray(np.linalg.eigh(embeddings.T @ embeddings)[1][:, ::-1][:, :rank].T)
