"""A plug-in: each Gaussian takes the mean embedding of the masks in whose pixels it is the heaviest."""

from dataclasses import dataclass

import numpy as np

from bench.splat.tracing import Tracer


@dataclass
class Model:
    embeddings: np.ndarray  # (gaussians, d)

    def arrays(self):
        return vars(self)

    def select_by_text(self, query, scale):
        similarity = self.embeddings @ query.embedding
        return similarity > 0.8 * similarity.max()


@dataclass
class Average:
    config: object
    version, model_type, scales = 1, Model, ("whole",)

    def fit(self, scene, seed):
        sums = np.zeros((len(scene.gaussians), len(scene.embed_text("object"))), np.float32)
        for view in scene.views:
            if (embeddings := view.embeddings()) is not None:
                masks, camera = view.masks()
                pairs = np.stack([Tracer(scene.gaussians, camera).heaviest(), masks.labels[0]]).reshape(2, -1)
                gaussians, wholes = np.unique(pairs[:, (pairs >= 0).all(axis=0)], axis=1)
                np.add.at(sums, gaussians, embeddings[wholes])
        return Model(sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9))

    def load(self, arrays):
        return Model(**arrays)
