"""Learn the features from every view's patches, then find a click for each embedded mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from bench.config import SCALES, Scale
from bench.methods.common.adam import descend
from bench.methods.common.affinity_field import AffinityField, embedded_sights, find_landmarks, stored_landmarks
from bench.methods.common.patches import Patches, cast_batches, well_seen_donors
from bench.methods.method import Click, Scene
from bench.methods.omniseg3d.config import OmniSeg3DConfig
from bench.methods.omniseg3d.hierarchy import Lesson
from bench.progress import track
from bench.store.cache import Arrays

_CONTRAST_WEIGHT = 1e-3 * 32_768  # Of the mean over rays. The paper's is 0.001 of the sum over its batch.


class OmniSeg3DModel(AffinityField):
    def _cosines(self, click: Click, scale: Scale) -> Float[np.ndarray, "gaussians"]:
        """The same at every scale, which only the threshold tells apart."""
        return self.features @ self.blended(click)

    def illustrations(self) -> Mapping[str, np.ndarray]:
        return {"features": self.features}


@dataclass(frozen=True)
class OmniSeg3D:
    config: OmniSeg3DConfig

    version = 1
    model_type = OmniSeg3DModel

    @property
    def scales(self) -> Sequence[Scale]:
        return SCALES

    def fit(self, scene: Scene, seed: int) -> OmniSeg3DModel:
        features, sights = self._features(scene, seed), embedded_sights(scene, self.config)
        landmarks = {scale: find_landmarks(sights, scale, features, self.config) for scale in SCALES}
        return OmniSeg3DModel(landmarks, self.config.thresholds, features)

    def load(self, arrays: Arrays) -> OmniSeg3DModel:
        return OmniSeg3DModel(stored_landmarks(arrays), self.config.thresholds, arrays["features"])

    def _features(self, scene: Scene, seed: int) -> Float[np.ndarray, "gaussians f"]:
        config, gaussians = self.config, scene.gaussians.to(scene.device)
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        lessons: list[Lesson] = []
        for view in track(scene.views, "Tracing"):
            masks, camera = view.masks()
            patches = Patches.of(masks, config.min_patch)
            batches = cast_batches(gaussians, camera, patches, config, rng)
            lessons += filter(None, (Lesson.of(b, patches.masks, config.min_rays, config.decay) for b in batches))

        def loss(_: int, lesson: Lesson, rows: Tensor) -> Tensor:
            stretch = (rows.norm(dim=1) - 1).square().sum() / len(gaussians)
            return _CONTRAST_WEIGHT * lesson.contrast(rows) / len(lesson.batch.pixels) + config.norm_weight * stretch

        start = normalize(torch.randn(len(gaussians), config.dimensions, generator=generator)).to(scene.device)
        features = normalize(descend(start, lessons, loss, config.steps, config.rate, generator)).cpu().numpy()
        return features[well_seen_donors(gaussians, (lesson.batch for lesson in lessons), config.min_seen)]
