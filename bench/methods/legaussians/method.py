"""Quantise each pixel's language and DINO features, then teach the Gaussians the entries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.special import softmax

from bench.config import SCALES, Scale
from bench.methods.common.language_field import LanguageField, embedded_views, negatives
from bench.methods.common.patches import Batch, Patches, cast_batches, well_seen_donors
from bench.methods.common.perceptron import Perceptron
from bench.methods.legaussians.codebook import Dense, learn_codebook, mean_language
from bench.methods.legaussians.config import LEGaussiansConfig
from bench.methods.legaussians.learning import Learner, Lesson
from bench.methods.method import Scene
from bench.priors.dino import Dino
from bench.priors.object_tree import build_object_tree
from bench.progress import track
from bench.store.cache import Arrays, Cache


class LEGaussiansModel(LanguageField):
    def mixtures(self, codes: Float[np.ndarray, "n c"]) -> Float[np.ndarray, "n entries"]:
        """The basis is the codebook's language."""
        return softmax(self.decoder(codes), axis=1)


@dataclass(frozen=True)
class LEGaussians:
    config: LEGaussiansConfig

    version = 1
    model_type = LEGaussiansModel

    @property
    def scales(self) -> Sequence[Scale]:
        return ["whole"]

    def models(self) -> Mapping[str, str]:
        return {"method.dino": self.config.dino.model} if self.config.dino.weight else {}

    def fit(self, scene: Scene, seed: int) -> LEGaussiansModel:
        config, generator = self.config, torch.Generator().manual_seed(seed)
        views = list(self._dense_views(scene, np.random.default_rng(seed)))
        firsts = [next(iter(view.values())) for view in views]
        codebook = learn_codebook(firsts, config.dino.weight, config.codebook, generator)
        lessons = [Lesson(b, codebook.similarities(dense).argmax(dim=1)) for view in views for b, dense in view.items()]
        learner = Learner(scene.gaussians.means.to(scene.device), len(codebook.language), config, generator)
        learner.learn(lessons)

        donors = well_seen_donors(scene.gaussians, (lesson.batch for lesson in lessons), config.min_seen)
        codes = learner.split(learner.table.values)[0].cpu().numpy()[donors]
        basis = codebook.language.cpu().numpy()
        return LEGaussiansModel(codes[None], Perceptron.of(learner.decoder), basis, negatives(scene), config.cut)

    def load(self, arrays: Arrays) -> LEGaussiansModel:
        return LEGaussiansModel.from_arrays(arrays, self.config.cut)

    def _dense_views(self, scene: Scene, rng: np.random.Generator) -> Iterator[Mapping[Batch, Dense]]:
        """For each embedded view that has masks, its batches and the features at their pixels."""
        config, device, gaussians = self.config, scene.device, scene.gaussians.to(scene.device)
        dino = Dino(config.dino.model, config.dino.side, Cache(), device) if config.dino.weight else None
        embedded = embedded_views(scene)
        for view in track(embedded, "Tracing"):
            masks, camera = view.masks()
            tree = build_object_tree(masks.labels, config.tree)
            nodes, embeddings = tree.labels.reshape(len(SCALES), -1).T, embedded[view][tree.masks]
            grid = (torch.from_numpy(dino.features(view.view)) if dino else torch.zeros(1, 1, 1)).to(device)
            patches = Patches.of(masks, config.min_patch).within(nodes.max(axis=1) >= 0)
            found = {}
            for batch in cast_batches(gaussians, camera, patches, config, rng):
                language, regions = mean_language(nodes[batch.pixels], embeddings)
                y, x = np.divmod(batch.pixels, camera.width)
                places = (2 * np.c_[x, y] + 1) / (camera.width, camera.height) - 1
                found[batch] = Dense(language.to(device), grid, regions.to(device), batch.tensor(places).float())
            if found:
                yield found
