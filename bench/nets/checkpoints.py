"""Weights trained with Pointcept."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from jaxtyping import Float
from torch import Tensor, nn

from bench.errors import InputError, abridged, unknown_name
from bench.nets.config import POINTCEPT_VERSIONS, PointceptVersion
from bench.nets.ptv3.network import Ptv3
from bench.store.archives import opened_zip


def load_pointcept(path: Path, model: nn.Module, version: str | None) -> None:
    """Fill a `Segmenter` or `PointGroup`, and give a PTv3 inside it the forward pass of the release that trained it.

    The model then expects colours as `pointcept_colours` gives them.
    """
    if version is None:
        raise InputError(
            f"{path} does not say which Pointcept release trained it. Releases share their parameter names but not "
            f"their colour range or PTv3's forward pass, so a wrong guess loads cleanly and scores badly. Name its "
            f"version: {', '.join(POINTCEPT_VERSIONS)} (or later). The released PTv3 weights are v1.5.1."
        )
    if version not in POINTCEPT_VERSIONS:
        raise unknown_name("Pointcept version", version, POINTCEPT_VERSIONS)
    weights = _read_weights(Path(path))
    _require_fit(path, weights, model.state_dict())
    model.load_state_dict(weights)
    for module in model.modules():
        if isinstance(module, Ptv3):
            module.config = module.config.changed({"version": version})


def pointcept_colours(colours: Float[Tensor, "n 3"], version: PointceptVersion) -> Float[Tensor, "n 3"]:
    """Colours from 0 to 1, in the range on which that release trained."""
    return colours if version == "v1.6" else 2 * colours - 1


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        content = safetensors.torch.load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except Exception as error:  # A damaged pickle fails in whichever of torch's functions it reaches.
        raise InputError(
            f"{path} cannot be read as plain weights ({type(error).__name__}). "
            "Give a complete Pointcept checkpoint, such as model_best.pth, or a .safetensors file."
        ) from error
    weights = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise InputError(f"{path} holds no state_dict of tensors. Give a Pointcept checkpoint, such as model_best.pth.")
    return {str(name).removeprefix("module."): value for name, value in weights.items()}


def _unpickle(path: Path) -> Any:
    """Checkpoints also hold NumPy scalars and a whole scheduler. Stand-ins take their place, so nothing named runs."""
    with opened_zip(path):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list = [(_empty_dict if name == "collections.defaultdict" else _Ignored, name) for name in names]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


class _Ignored:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _empty_dict(*arguments: object) -> dict:
    return {}


def _require_fit(path: Path, weights: dict[str, Tensor], wanted: dict[str, Tensor]) -> None:
    faults = [f"{name} is missing" for name in wanted if name not in weights]
    for name, value in weights.items():
        if name not in wanted:
            faults.append(f"{name} has no place")
        elif value.shape != wanted[name].shape:
            faults.append(f"{name} is {tuple(value.shape)} where the network has {tuple(wanted[name].shape)}")
    if faults:
        raise InputError(
            f"{path} does not fit this network: {abridged(faults, 3)}. Choose the backbone, size (the paper preset "
            "for released weights), input features and classes with which it was trained."
        )
