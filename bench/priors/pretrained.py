"""Priors from SAM and a text-image model. Neither is loaded unless the cache lacks something."""

from functools import cached_property
from pkgutil import resolve_name

import numpy as np
import torch
from jaxtyping import Float

from bench.priors.adaptive import adaptive_masks
from bench.priors.config import EmbeddingConfig, MaskConfig
from bench.priors.encoders import Encoder, load_encoder
from bench.priors.masks import Masks
from bench.priors.sam import Sam, load_sam
from bench.priors.weights import locate
from bench.scene.view import View
from bench.store.cache import Arrays, Cache, Entry

_EMBEDDINGS_VERSION = 1
_GRID = "bench.priors.grid:grid_masks"


class Embedder:
    """A text-image model behind the cache."""

    def __init__(self, config: EmbeddingConfig, cache: Cache, device: torch.device) -> None:
        self.config, self.cache, self.device = config, cache, device
        self.weights = locate(config.model)
        self.identity = (_EMBEDDINGS_VERSION, self.weights.fingerprint, config.architecture)

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(self.weights.path, self.config, self.device)

    def embed_text(self, text: str) -> Float[np.ndarray, "d"]:
        inputs = (self.identity, self.config.template, text)
        return self.cache.entry("text", inputs, lambda: {"text": self.encoder.embed_text(text)}).load()["text"]

    def embeddings(self, view: View, masks: Entry) -> Entry:
        def compute() -> Arrays:
            found = Masks(**masks.load())
            _, height, width = found.labels.shape
            return {"embeddings": self.encoder.embed_masks(view.image(view.camera.resized(width, height)), found)}

        inputs = (self.identity, view.photo.fingerprint(), masks.key)
        return self.cache.entry("embeddings", inputs, compute)


class PretrainedPriors:
    def __init__(self, config: MaskConfig, embedder: Embedder) -> None:
        self.config, self.cache, self.device = config, embedder.cache, embedder.device
        self.weights = locate(config.model)
        self.embeddings, self.embed_text = embedder.embeddings, embedder.embed_text

    @cached_property
    def sam(self) -> Sam:
        return load_sam(self.weights.path, self.device)

    def masks(self, view: View) -> Entry:
        # The grid's module imports torchvision, whose two seconds every other run would pay.
        generate = adaptive_masks if self.config.prompting == "adaptive" else resolve_name(_GRID)
        camera = view.camera.within(self.config.max_side)
        settings = self.config.model_dump(exclude={"model", "max_views"})
        inputs = (self.config.version, self.weights.fingerprint, settings, view.photo.fingerprint())
        return self.cache.entry("masks", inputs, lambda: vars(generate(self.sam, view.image(camera), self.config)))
