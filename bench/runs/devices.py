"""Choosing where to compute."""

from importlib.util import find_spec
from typing import Any

import torch

from bench.config import require_device_name
from bench.errors import InputError, install_command
from bench.priors.weights import inference_dtype
from bench.progress import note
from bench.runs.record import machine


def choose_device(name: str) -> torch.device:
    require_device_name(name)
    has_gpu = name != "cpu" and torch.cuda.is_available()
    if has_gpu and find_spec("gsplat"):
        return torch.device("cuda")
    if name == "cuda":
        needs_gsplat = f"CUDA needs gsplat. Run: {install_command('cuda')}"
        raise InputError(needs_gsplat if has_gpu else "torch finds no GPU. Use --device cpu.")
    if has_gpu:
        note(f"Using the CPU, because the GPU needs gsplat. Run: {install_command('cuda')}")
    return torch.device("cpu")


def describe(device: torch.device) -> dict[str, Any]:
    return machine() | {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "prior_precision": str(inference_dtype(device)).removeprefix("torch."),
    }
