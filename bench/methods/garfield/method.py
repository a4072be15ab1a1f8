"""Measure the masks, learn the field, and find a click for each embedded mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from bench.config import SCALES, Scale
from bench.methods.common.adam import SparseAdam, timetable
from bench.methods.common.affinity_field import embedded_sights, find_landmarks, stored_landmarks
from bench.methods.common.patches import Patches, cast_batches, well_seen_donors
from bench.methods.common.perceptron import Perceptron, network
from bench.methods.garfield.config import GarfieldConfig
from bench.methods.garfield.grouping import Lesson
from bench.methods.garfield.model import GarfieldModel, Head
from bench.methods.garfield.sizes import mask_sizes, normal_scores, size_quantiles, usual_sizes
from bench.methods.method import Scene
from bench.progress import track
from bench.store.cache import Arrays

_LAST_RATE = 0.1  # of the first
_WAVE_NUMBER = 5.0  # radians to the viewing distance


@dataclass(frozen=True)
class Garfield:
    config: GarfieldConfig

    version = 1
    model_type = GarfieldModel

    @property
    def scales(self) -> Sequence[Scale]:
        return SCALES

    def fit(self, scene: Scene, seed: int) -> GarfieldModel:
        config, gaussians, rng = self.config, scene.gaussians.to(scene.device), np.random.default_rng(seed)
        lessons: list[Lesson] = []
        sizes = {}
        for view in track(scene.views, "Tracing"):
            masks, camera = view.masks()
            patches = Patches.of(masks, config.min_patch)
            batches = cast_batches(gaussians, camera, patches, config, rng)
            sizes[view] = own = mask_sizes(gaussians.means, patches, batches)
            lessons += filter(None, (Lesson.of(b, patches, own, config.max_size, config.group) for b in batches))
        quantiles = size_quantiles(np.concatenate(list(sizes.values())), config.max_size)
        features, head = self._learn(gaussians.means, lessons, quantiles, seed)
        features = features[well_seen_donors(gaussians, (lesson.batch for lesson in lessons), config.min_seen)]

        sights, embedded = embedded_sights(scene, config), [own for v, own in sizes.items() if v.embedding_entry]
        usual = partial(usual_sizes, scene.gaussians.means.numpy(), sights, embedded)
        asked = config.query_size * np.array([usual(level) for level in range(len(SCALES))])
        landmarks = {s: find_landmarks(sights, s, head(features, asked[i]), config) for i, s in enumerate(SCALES)}
        return GarfieldModel(landmarks, config.thresholds, features, head, asked)

    def load(self, arrays: Arrays) -> GarfieldModel:
        landmarks, head = stored_landmarks(arrays), Head(Perceptron.from_arrays(arrays), arrays["quantiles"])
        return GarfieldModel(landmarks, self.config.thresholds, arrays["features"], head, arrays["sizes"])

    def _learn(
        self, positions: Float[Tensor, "gaussians 3"], lessons: Sequence[Lesson], quantiles: np.ndarray, seed: int
    ) -> tuple[Float[np.ndarray, "gaussians f"], Head]:
        config, device = self.config, positions.device
        generator, draws = torch.Generator().manual_seed(seed), torch.Generator(device).manual_seed(seed + 1)
        head = network((config.dimensions + 1, *config.network), generator).to(device)
        adam = torch.optim.Adam(head.parameters(), config.network_rate, weight_decay=1e-6, fused=True)
        # Random waves in space make neighbours start alike, as they are in the coarse levels of a hash grid.
        waves = torch.randn(4, config.dimensions, generator=generator).to(device)
        table = SparseAdam(normalize((_WAVE_NUMBER * positions @ waves[:3] + torch.pi * waves[3]).sin()), config.rate)
        scores = partial(normal_scores, quantiles=torch.from_numpy(quantiles).to(device))

        def affinity(features: Tensor, sizes: Tensor) -> Tensor:
            return normalize(head(torch.cat([features, scores(sizes)[..., None]], dim=-1)), dim=-1)

        for step, lesson in enumerate(timetable(lessons, config.steps, generator)):
            slowing = _LAST_RATE ** (step / config.steps)
            table.rate, adam.param_groups[0]["lr"] = slowing * config.rate, slowing * config.network_rate
            adam.zero_grad()
            table.step(lesson.batch.weights.gaussians, partial(lesson.loss, affinity, config.max_size, draws))
            torch.nn.utils.clip_grad_norm_(head.parameters(), 1)
            adam.step()
        return normalize(table.values).cpu().numpy(), Head(Perceptron.of(head), quantiles)
