"""Text-image models behind one interface."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from bench.priors.config import EmbeddingConfig
from bench.priors.masks import Masks
from bench.priors.weights import import_extra, inference_dtype, load_transformer, loading
from bench.scene.view import Image, Mask


class Encoder(ABC):
    """Every embedding has unit length."""

    side: int
    mean: Sequence[float]
    std: Sequence[float]

    def __init__(self, config: EmbeddingConfig, device: torch.device) -> None:
        self.config, self.device, self.dtype = config, device, inference_dtype(device)

    @abstractmethod
    def _encode_images(self, pixels: Float[Tensor, "n 3 side side"]) -> Float[Tensor, "n d"]: ...

    @abstractmethod
    def _encode_texts(self, texts: list[str]) -> Float[Tensor, "n d"]: ...

    @torch.inference_mode()
    def embed_text(self, text: str) -> Float[np.ndarray, "d"]:
        return _unit(self._encode_texts([self.config.template.replace("{}", text)]))[0]

    @torch.inference_mode()
    def embed_masks(self, image: Image, masks: Masks) -> Float[np.ndarray, "masks d"]:
        batch = 64 if self.device.type == "cuda" else 8
        embeddings = []
        for start in range(0, len(masks), batch):
            indices = range(start, min(start + batch, len(masks)))
            crops = np.stack([crop(image, masks[i], self.side) for i in indices])
            pixels = (torch.from_numpy(crops) / 255 - torch.tensor(self.mean)) / torch.tensor(self.std)
            embeddings.append(_unit(self._encode_images(pixels.permute(0, 3, 1, 2).to(self.device, self.dtype))))
        return np.concatenate(embeddings) if embeddings else np.zeros((0, len(self.embed_text(""))), np.float32)


def crop(image: Image, mask: Mask, side: int) -> Image:
    """As in LangSplat: the mask's box, centred on a square, with all else black."""
    x, y, w, h = cv2.boundingRect(mask.view(np.uint8))
    size = max(w, h, 1)
    square, top, left = np.zeros((size, size, 3), np.uint8), (size - h) // 2, (size - w) // 2
    square[top : top + h, left : left + w] = image[y : y + h, x : x + w] * mask[y : y + h, x : x + w, None]
    return cv2.resize(square, (side, side))


def _unit(embeddings: Float[Tensor, "n d"]) -> Float[np.ndarray, "n d"]:
    return functional.normalize(embeddings.float(), dim=1).cpu().numpy()


class _TransformersEncoder(Encoder):
    def __init__(self, folder: Path, config: EmbeddingConfig, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        super().__init__(config, device)
        self.model = load_transformer(AutoModel, folder, device)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        preprocessing = json.loads((folder / "preprocessor_config.json").read_bytes())
        self.mean, self.std = preprocessing["image_mean"], preprocessing["image_std"]
        self.side = self.model.config.vision_config.image_size
        self.text_length = self.model.config.text_config.max_position_embeddings

    def _encode_images(self, pixels: Tensor) -> Tensor:
        return self.model.get_image_features(pixel_values=pixels).pooler_output

    def _encode_texts(self, texts: list[str]) -> Tensor:
        # SigLIP was trained on text padded to full length, and reads its last token.
        tokens = self.tokenizer(
            texts, padding="max_length", truncation=True, max_length=self.text_length, return_tensors="pt"
        )
        return self.model.get_text_features(input_ids=tokens["input_ids"].to(self.device)).pooler_output


class _OpenClipEncoder(Encoder):
    def __init__(self, path: Path, config: EmbeddingConfig, device: torch.device) -> None:
        super().__init__(config, device)
        open_clip = import_extra("open_clip")
        name, weights = (config.architecture, str(path)) if path.is_file() else (f"local-dir:{path}", None)
        self.model = open_clip.create_model(name, pretrained=weights, require_pretrained=True).to(device).eval()
        self.tokenizer = open_clip.get_tokenizer(name)
        preprocessing = open_clip.get_model_preprocess_cfg(self.model)
        self.mean, self.std, self.side = preprocessing["mean"], preprocessing["std"], np.max(preprocessing["size"])
        self.dtype = torch.float32

    def _encode_images(self, pixels: Tensor) -> Tensor:
        return self.model.encode_image(pixels)

    def _encode_texts(self, texts: list[str]) -> Tensor:
        return self.model.encode_text(self.tokenizer(texts).to(self.device))


def load_encoder(path: Path, config: EmbeddingConfig, device: torch.device) -> Encoder:
    is_open_clip = path.is_file() or (path / "open_clip_config.json").is_file()
    with loading(path, "a text-image model"):
        return (_OpenClipEncoder if is_open_clip else _TransformersEncoder)(path, config, device)
