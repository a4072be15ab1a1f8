"""Finding pretrained weights, and the precision to run them in."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, install_command
from bench.progress import note
from bench.store.archives import opened_zip
from bench.store.digest import digest, file_digest
from bench.store.files import user_path

if TYPE_CHECKING:
    import torch

_HUB_FILES = ["*.json", "*.model", "*.txt", "model.safetensors", "open_clip_model.safetensors"]


@dataclass(frozen=True)
class Weights:
    path: Path
    """A model's folder, or a single checkpoint."""
    fingerprint: str


def locate(name: str) -> Weights:
    """`name` is a file, a folder or a Hugging Face repository, which is downloaded once and then used offline."""
    from safetensors import safe_open

    weights = _find(name)
    for file in weights.path.glob("*.safetensors") if weights.path.is_dir() else [weights.path]:
        # Opening either kind of file compares its index with its length, so a truncated one fails here, at once.
        with loading(file, "a model"), safe_open(file, "numpy") if file.suffix == ".safetensors" else opened_zip(file):
            pass
    for file in weights.path.glob("*config*.json"):
        with loading(file, "a model's settings"):
            json.loads(file.read_bytes(), object_hook=partial(_refuse_own_code, file))
    return weights


def _refuse_own_code(file: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """transformers offers to run what `auto_map` names, and can fetch an attention kernel from the hub."""
    for key, value in settings.items():
        names_a_kernel = "_implementation" in key and "/" in str(value)
        if names_a_kernel or (key in ("auto_map", "trust_remote_code") and value):
            raise InputError(
                f"{file} asks through '{key}' for code of its own to be run, which is never done. "
                "Choose a model that transformers or OpenCLIP itself implements; if this is one, delete that key."
            )
    return settings


def _find(name: str) -> Weights:
    path = user_path(name)
    if path.is_file():
        return Weights(path, file_digest(path))
    if path.is_dir():
        files = sorted(file for pattern in _HUB_FILES for file in path.glob(pattern))
        if not any(file.suffix == ".safetensors" for file in files):
            raise InputError(f"{path} holds no model.safetensors. Give a model's folder, as Hugging Face lays it out.")
        return Weights(path, digest([(file.name, file_digest(file)) for file in files]))
    if path.suffix.lower() in (".pth", ".pt", ".bin", ".safetensors") or path.is_absolute() or name[:1] in ".~":
        raise InputError(f"The model {path} does not exist. Give the path of a checkpoint, or a Hugging Face name.")
    snapshot = downloaded(name) or _download(name)
    return Weights(snapshot, f"{name}@{snapshot.name}")


def downloaded(repository: str) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repository, allow_patterns=_HUB_FILES, local_files_only=True))
    except OSError, ValueError:
        return None
    # The weights are by far the largest file, so an interrupted download is one without them.
    return folder if any(folder.glob("*.safetensors")) else None


def _download(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    note(f"Downloading {repository}")
    try:
        folder = Path(snapshot_download(repository, allow_patterns=_HUB_FILES))
        if not any(folder.glob("*.safetensors")):
            raise FileNotFoundError("its safetensors weights could not be fetched")
    except Exception as error:  # The hub, its HTTP client and the disk each have their own errors.
        raise InputError(
            f"The model '{repository}' cannot be downloaded from huggingface.co ({_first_line(error)}). "
            "Check its name and your connection, or give the path of a local copy in its place."
        ) from None
    return folder


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


@contextmanager
def loading(path: Path, kind: str) -> Iterator[None]:
    """Report a failure to load a model as bad input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # A damaged checkpoint fails in whichever library meets it first.
        raise InputError(
            f"{path} does not load as {kind} ({_first_line(error)}). "
            "If it is the right model, it is damaged: delete it and download it again."
        ) from None


def import_extra(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(f"This model needs {module}. Run: {install_command('paper')}") from None


def load_transformer(model_class: Any, folder: Path, device: torch.device) -> Any:
    """A transformers model, ready for inference, loaded without that library's chatter."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    return model_class.from_pretrained(folder, use_safetensors=True).to(device, inference_dtype(device)).eval()


def inference_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where it is multiplied natively, which at least halves the time; elsewhere float32."""
    import torch

    on_gpu = device.type == "cuda"
    is_native = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32
