"""Compress the masks' embeddings, then teach each level's codes to the Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from bench.config import SCALES, Scale
from bench.methods.common.adam import descend
from bench.methods.common.language_field import LanguageField, embedded_views, negatives
from bench.methods.common.patches import Batch, Patches, cast_batches, well_seen_donors
from bench.methods.langsplat.autoencoder import compress
from bench.methods.langsplat.config import LangSplatConfig
from bench.methods.method import Scene
from bench.priors.object_tree import build_object_tree
from bench.progress import track
from bench.store.cache import Arrays

_START = 0.1  # Codes are blended at unit length, and zero has no direction.


class LangSplatModel(LanguageField):
    def mixtures(self, codes: Float[np.ndarray, "n c"]) -> Float[np.ndarray, "n vectors"]:
        """The basis is the decoder's last layer, with its bias."""
        return np.hstack([self.decoder.hidden(codes), np.ones((len(codes), 1), np.float32)])


@dataclass(frozen=True, eq=False)
class Lesson:
    batch: Batch
    targets: Float[Tensor, "rays levels c"]
    """Zero where a level has no mask."""

    @property
    def members(self) -> Int[Tensor, "members"]:
        return self.batch.weights.gaussians

    def loss(self, codes: Float[Tensor, "members levels*c"]) -> Float[Tensor, ""]:
        """Levels share no parameter, so training them at once equals training each alone."""
        own = normalize(codes.unflatten(1, self.targets.shape[1:]), dim=2)
        rendered = (self.batch.weights @ own.flatten(1)).view_as(self.targets)
        return ((rendered - self.targets).abs() * self.targets.any(dim=2, keepdim=True)).mean()


@dataclass(frozen=True)
class LangSplat:
    config: LangSplatConfig

    version = 1
    model_type = LangSplatModel

    @property
    def scales(self) -> Sequence[Scale]:
        return SCALES

    def fit(self, scene: Scene, seed: int) -> LangSplatModel:
        config, gaussians = self.config, scene.gaussians.to(scene.device)
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        embedded = embedded_views(scene)
        embeddings = torch.from_numpy(np.concatenate(list(embedded.values()))).to(scene.device)
        codes, decoder = compress(embeddings, config.dimensions, config.autoencoder, generator)

        lessons = []
        for view in track(embedded, "Tracing"):
            (masks, camera), (own, codes) = view.masks(), np.split(codes, [len(embedded[view])])
            tree = build_object_tree(masks.labels, config.tree)
            table, nodes = np.pad(own[tree.masks], ((0, 1), (0, 0))), tree.labels.reshape(len(SCALES), -1).T
            batches = cast_batches(gaussians, camera, Patches.of(masks, config.min_patch), config, rng)
            lessons += [Lesson(batch, batch.tensor(table[nodes[batch.pixels]])) for batch in batches]

        start = _START * torch.randn(len(gaussians), len(SCALES) * config.dimensions, generator=generator)
        learned = descend(
            start.to(scene.device), lessons, lambda _, one, rows: one.loss(rows), config.steps, config.rate, generator
        )
        donors = well_seen_donors(gaussians, (lesson.batch for lesson in lessons), config.min_seen)
        levels = normalize(learned.cpu()[donors].unflatten(1, (len(SCALES), -1)), dim=2).transpose(0, 1)
        return LangSplatModel(levels.contiguous().numpy(), decoder, decoder.layers[-1], negatives(scene), config.cut)

    def load(self, arrays: Arrays) -> LangSplatModel:
        return LangSplatModel.from_arrays(arrays, self.config.cut)
