"""What this machine has: devices, back ends, models and disk."""

import os
import shutil

import psutil
import torch

from bench.priors.config import EMBEDDING_PRESETS, MASK_PRESETS
from bench.priors.weights import downloaded, inference_dtype
from bench.runs.record import installed_version
from bench.store.cache import Cache
from bench.store.space import megabytes

_REQUIRED = ("torch", "numba", "transformers")
_EXTRA_OF = {
    "gsplat": "cuda",
    "spconv-cu126": "spconv",
    "open_clip_torch": "paper",
    "segment-anything": "paper",
    "viser": "view",
    "submitit": "slurm",
    "datasets": "hub",
}


def describe_machine() -> dict[str, dict[str, str]]:
    """A line for each thing, by section. Nothing is downloaded."""
    return {"devices": _devices(), "back ends": _back_ends(), "models": _models(), "disk": _disk()}


def _devices() -> dict[str, str]:
    precision = str(inference_dtype(torch.device("cpu"))).removeprefix("torch.")
    devices = {
        "cpu": f"{os.cpu_count()} cores, {torch.get_num_threads()} in use; {torch.backends.cpu.get_cpu_capability()}; "
        f"{megabytes(psutil.virtual_memory().total)}; pretrained models run in {precision}"
    }
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        devices[f"cuda:{index}"] = f"{gpu.name}; {megabytes(gpu.total_memory)}"
    return devices


def _back_ends() -> dict[str, str]:
    return {name: _version(name) for name in (*_REQUIRED, *_EXTRA_OF)}


def _version(package: str) -> str:
    return installed_version(package) or f'missing; in the checkout, run: pip install ".[{_EXTRA_OF[package]}]"'


def _models() -> dict[str, str]:
    return {
        config.model: f"{preset} preset; " + ("downloaded" if downloaded(config.model) else "fetched on first use")
        for presets in (MASK_PRESETS, EMBEDDING_PRESETS)
        for preset, config in presets.items()
    }


def _disk() -> dict[str, str]:
    root = Cache().root
    return {"cache": f"{root}; {megabytes(shutil.disk_usage(root).free)} free"}
