"""What this machine has: devices, back ends, models and disk."""

import os
import shutil
from pathlib import Path
from tempfile import gettempdir

import psutil
import torch
from huggingface_hub.constants import HF_HUB_CACHE

from bench.errors import install_command
from bench.methods.legaussians.config import DinoConfig
from bench.priors.config import EMBEDDING_PRESETS, MASK_PRESETS
from bench.priors.weights import downloaded, inference_dtype
from bench.runs.record import installed_version
from bench.store.layout import cache_folder
from bench.store.space import free_space, megabytes, nearest_existing

_REQUIRED = ("torch", "numba", "transformers", "pycolmap")
_EXTRA_OF = {
    "gsplat": "cuda",
    "open_clip_torch": "paper",
    "segment-anything": "paper",
    "viser": "view",
    "submitit": "slurm",
    "datasets": "hub",
}
_PROGRAMS = {"nvcc": "gsplat compiles its kernels with it", "sbatch": "Slurm's jobs are submitted with it"}


def describe_machine() -> dict[str, dict[str, str]]:
    """A line for each thing, by section. Nothing is downloaded."""
    return {"devices": _devices(), "back ends": _back_ends(), "models": _models(), "disk": _disk()}


def _devices() -> dict[str, str]:
    precision = str(inference_dtype(torch.device("cpu"))).removeprefix("torch.")
    cpu = (
        f"{os.cpu_count()} cores, {torch.get_num_threads()} in use; {torch.backends.cpu.get_cpu_capability()}; "
        f"{megabytes(psutil.virtual_memory().total)}; pretrained models run in {precision}"
    )
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() * torch.cuda.is_available()))
    found = {f"cuda:{index}": f"{gpu.name}; {megabytes(gpu.total_memory)}" for index, gpu in enumerate(gpus)}
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    return {"cpu": cpu, **(found or {"cuda": f"no GPU was found by torch, which is built {build}"})}


def _back_ends() -> dict[str, str]:
    programs = {name: shutil.which(name) or f"not on the path; {use}" for name, use in _PROGRAMS.items()}
    return {name: installed_version(name) or _missing(name) for name in (*_REQUIRED, *_EXTRA_OF)} | programs


def _missing(package: str) -> str:
    return f"missing; run: {install_command(_EXTRA_OF[package])}" if package in _EXTRA_OF else "missing"


def _models() -> dict[str, str]:
    uses = {
        config.model: f"{role} of the {preset} preset"
        for role, presets in (("masks", MASK_PRESETS), ("embeddings", EMBEDDING_PRESETS))
        for preset, config in presets.items()
    } | {DinoConfig().model: "features for legaussians"}
    return {
        name: f"{use}; {'downloaded' if downloaded(name) else 'fetched on first use'}" for name, use in uses.items()
    }


def _disk() -> dict[str, str]:
    places = {
        "cache": cache_folder(),
        "models": Path(HF_HUB_CACHE),
        "temporary": Path(gettempdir()),
        "here": Path.cwd(),
    }
    return {name: f"{path}; {megabytes(free_space(path))} free{_fault(path)}" for name, path in places.items()}


def _fault(folder: Path) -> str:
    place = nearest_existing(folder)
    return "" if place.is_dir() and os.access(place, os.W_OK) else "; cannot be written to"
