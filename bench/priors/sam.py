"""SAM and SAM 2 behind one interface: encode an image once, then turn points into three masks each."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from bench.priors.sam_decoder import ImageDecoder
from bench.priors.sam_encoder import encode
from bench.priors.weights import import_extra, inference_dtype, load_transformer, loading
from bench.scene.view import Image

_INPUT_SIDE = 1024
_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_VARIANT_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}


class Sam(ABC):
    pads = True
    """SAM pads an image to a square, where SAM 2 stretches it."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.dtype = device, inference_dtype(device)

    @abstractmethod
    def _encode(self, pixels: Float[Tensor, "1 3 1024 1024"]) -> Any: ...

    @abstractmethod
    def _feature_map(self) -> Float[Tensor, "c side side"]: ...

    @abstractmethod
    def _decode(self, points: Float[Tensor, "prompts 1 2"]) -> tuple[Tensor, Tensor]: ...

    @torch.inference_mode()
    def look_at(self, image: Image) -> None:
        height, width = image.shape[:2]
        shares = np.array([width, height]) / max(width, height) if self.pads else np.ones(2)
        self._extent = np.round(shares * _INPUT_SIDE).astype(int)
        resized = cv2.resize(image, self._extent, interpolation=cv2.INTER_LINEAR)
        pixels = (torch.from_numpy(resized) - torch.tensor(_MEAN)) / torch.tensor(_STD)
        pixels = functional.pad(pixels, (0, 0, 0, _INPUT_SIDE - self._extent[0], 0, _INPUT_SIDE - self._extent[1]))
        self._embedding = self._encode(pixels.permute(2, 0, 1)[None].to(self.device, self.dtype))

    def features(self) -> Float[Tensor, "rows columns c"]:
        """The encoder's feature map, without the padding."""
        features = self._feature_map().permute(1, 2, 0)
        columns, rows = np.round(self._extent * len(features) / _INPUT_SIDE).clip(min=1).astype(int)
        return features[:rows, :columns].float()

    @torch.inference_mode()
    def prompt(
        self, points: Float[np.ndarray, "prompts 2"]
    ) -> tuple[Float[Tensor, "prompts 3 256 256"], Float[Tensor, "prompts 3"]]:
        """Mask logits and their predicted IoU, for (x, y) points given as shares of the image's width and height."""
        positions = torch.as_tensor(points * self._extent, dtype=torch.float32, device=self.device)[:, None]
        # On a CPU, two prompts' activations still fit in cache.
        outputs = [self._decode(batch) for batch in positions.split(64 if self.device.type == "cuda" else 2)]
        logits, quality = (torch.cat(parts).float() for parts in zip(*outputs, strict=True))
        return logits, quality

    def resize(self, logits: Float[Tensor, "masks 256 256"], height: int, width: int) -> Float[Tensor, "masks h w"]:
        """Logits laid over an image of this size."""
        size = (max(height, width),) * 2 if self.pads else (height, width)
        return functional.interpolate(logits[:, None], size, mode="bilinear")[:, 0, :height, :width]


def stability(logits: Float[Tensor, "masks h w"]) -> Float[Tensor, "masks"]:
    """SAM's stability score: the IoU of the masks cut at logits +1 and -1."""
    return (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)


class _TransformersSam(Sam):
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import SamModel

        super().__init__(device)
        self.model = load_transformer(SamModel, folder, device)
        # Half precision would move a prompt by up to four pixels, and the decoder is too small to gain from it.
        self.model.prompt_encoder.float()
        self.model.mask_decoder.float()

    def _encode(self, pixels: Tensor) -> ImageDecoder:
        model = self.model
        features = encode(model.vision_encoder, pixels) if pixels.is_cpu else model.get_image_embeddings(pixels)
        image = features[0].float() + model.prompt_encoder.no_mask_embed.weight.view(-1, 1, 1)
        return ImageDecoder(model.mask_decoder, image, model.get_image_wide_positional_embeddings()[0].float())

    def _feature_map(self) -> Tensor:
        return self._embedding.image.T.unflatten(1, (self._embedding.side, -1))

    def _decode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        return self._embedding(_prompt_codes(self.model, points)[0][0])


class _TransformersSam2(Sam):
    pads = False

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import Sam2Model

        super().__init__(device)
        self.model = load_transformer(Sam2Model, folder, device)
        self.model.prompt_encoder.float()
        self.model.mask_decoder.transformer.register_forward_pre_hook(_with_channels_last, with_kwargs=True)

    def _encode(self, pixels: Tensor) -> Any:
        return self.model.get_image_embeddings(pixels), self.model.get_image_wide_positional_embeddings().to(self.dtype)

    def _feature_map(self) -> Tensor:
        features, _ = self._embedding
        return features[-1][0]

    def _decode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        features, positions = self._embedding
        sparse, dense = _prompt_codes(self.model, points)
        logits, quality, *_ = self.model.mask_decoder(
            image_embeddings=features[-1],
            image_positional_embeddings=positions,
            sparse_prompt_embeddings=sparse.to(self.dtype),
            dense_prompt_embeddings=dense.to(self.dtype),
            multimask_output=True,
            high_resolution_features=features[:-1],
        )
        return logits[0], quality[0]


def _prompt_codes(model: Any, points: Float[Tensor, "prompts 1 2"]) -> tuple[Tensor, Tensor]:
    """The sparse and dense codes of points that each lie on their object."""
    labels = torch.ones(1, len(points), 1, dtype=torch.long, device=points.device)
    return model.prompt_encoder(points[None], labels, None, None)


def _with_channels_last(_: object, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """The decoder reads its maps pixel by pixel; in this layout that saves a third of its time."""
    maps = ("image_embeddings", "image_positional_embeddings")
    return args, kwargs | {name: kwargs[name].contiguous(memory_format=torch.channels_last) for name in maps}


class _CheckpointSam(Sam):
    """The `.pth` files of the segment-anything package."""

    def __init__(self, checkpoint: Path, device: torch.device) -> None:
        super().__init__(device)
        self.dtype = torch.float32
        state = torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)
        variant = _VARIANT_BY_WIDTH[state["image_encoder.pos_embed"].shape[-1]]
        self.model = import_extra("segment_anything").sam_model_registry[variant]()
        self.model.load_state_dict(state)
        self.model.to(device).eval()

    def _encode(self, pixels: Tensor) -> Any:
        return self.model.image_encoder(pixels)

    def _feature_map(self) -> Tensor:
        return self._embedding[0]

    def _decode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        encoder = self.model.prompt_encoder
        sparse, dense = encoder((points, torch.ones(len(points), 1, device=self.device)), None, None)
        return self.model.mask_decoder(self._embedding, encoder.get_dense_pe(), sparse, dense, True)


def load_sam(path: Path, device: torch.device) -> Sam:
    with loading(path, "SAM or SAM 2"):
        if path.is_file():
            return _CheckpointSam(path, device)
        model_type = json.loads((path / "config.json").read_bytes()).get("model_type")
        if model_type not in ("sam", "sam2", "sam2_video"):
            raise ValueError(f"it is a '{model_type}' model")
        return (_TransformersSam if model_type == "sam" else _TransformersSam2)(path, device)
