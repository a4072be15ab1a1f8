"""DINOv2's features of a view, on the grid of its patches. The model is loaded only if the cache lacks them."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float16
from torch.nn.functional import normalize

from bench.priors.weights import load_transformer, loading, locate
from bench.scene.view import View
from bench.store.cache import Arrays, Cache

_VERSION = 1


class Dino:
    def __init__(self, model: str, side: int, cache: Cache, device: torch.device) -> None:
        """Images are resized so that their longer side is about `side`."""
        self.weights, self.side, self.cache, self.device = locate(model), side, cache, device

    def features(self, view: View) -> Float16[np.ndarray, "rows columns d"]:
        """Unit vectors, whose cells cover the whole image."""
        inputs = (_VERSION, self.weights.fingerprint, self.side, view.photo.fingerprint())
        return self.cache.entry("dino", inputs, lambda: self._compute(view)).load()["features"]

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModel

        return load_transformer(AutoModel, self.weights.path, self.device)

    @torch.inference_mode()
    def _compute(self, view: View) -> Arrays:
        with loading(self.weights.path, "DINOv2"):
            model, patch, camera = self._model, self._model.config.patch_size, view.camera
            settings = json.loads((self.weights.path / "preprocessor_config.json").read_bytes())
        cell = max(camera.width, camera.height) * patch / self.side
        rows, columns = (max(1, round(side / cell)) for side in (camera.height, camera.width))
        image = torch.from_numpy(view.image(camera.resized(columns * patch, rows * patch))) / 255
        pixels = (image - torch.tensor(settings["image_mean"])) / torch.tensor(settings["image_std"])
        tokens = model(pixel_values=pixels.permute(2, 0, 1)[None].to(self.device, model.dtype)).last_hidden_state
        # The class token, and any registers, come first.
        features = normalize(tokens[0, -rows * columns :].float()).unflatten(0, (rows, columns))
        return {"features": features.half().cpu().numpy()}
