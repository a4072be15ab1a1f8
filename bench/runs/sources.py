"""The priors that a run's settings ask for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from bench.oracles.priors import OraclePriors
from bench.priors.langsplat import LangSplatPriors, require_matching_encoder
from bench.priors.pretrained import Embedder, PretrainedPriors
from bench.priors.source import PriorSource
from bench.runs.settings import Settings
from bench.scene.view import View
from bench.store.cache import Cache


def no_embedding(text: str) -> Float[np.ndarray, "0"]:
    """The text encoder of a run without priors."""
    return np.zeros(0, np.float32)


class Sources:
    """Finds the models, downloading them if need be, and shares them among the run's scenes."""

    def __init__(self, settings: Settings, dataset: Any, cache: Cache, device: torch.device) -> None:
        self.settings, self.dataset, self.cache = settings, dataset, cache
        self.fingerprints: dict[str, str] = {}
        if settings.priors == "langsplat":
            require_matching_encoder(settings.embeddings)
        if settings.priors in ("sam", "langsplat"):
            self._embedder = Embedder(settings.embeddings, cache, device)
            self.fingerprints["embeddings"] = self._embedder.weights.fingerprint
        if settings.priors == "sam":
            self._pretrained = PretrainedPriors(settings.masks, self._embedder)
            self.fingerprints["masks"] = self._pretrained.weights.fingerprint

    def of(self, scene: str, views: Sequence[View]) -> PriorSource | None:
        if self.settings.priors == "none":
            return None
        if self.settings.priors == "oracle":
            return OraclePriors(self.dataset, scene, self.settings.oracle, self.cache)
        if self.settings.priors == "langsplat":
            return LangSplatPriors(self.dataset.folder(scene) / "language_features", views, self._embedder)
        return self._pretrained
