"""Choosing where to compute."""

import os
import sys
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from bench.config import require_device_name
from bench.errors import InputError, install_command
from bench.priors.weights import inference_dtype
from bench.progress import note
from bench.runs.record import machine


def choose_device(name: str) -> torch.device:
    require_device_name(name)
    if name == "cpu" or not torch.cuda.is_available():
        if name == "cuda":
            raise InputError("torch finds no GPU. Use --device cpu.")
        return torch.device("cpu")
    if not (lacking := _lacking_for_cuda()):
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"CUDA needs {lacking}")
    note(f"Using the CPU, because the GPU needs {lacking}")
    return torch.device("cpu")


def _lacking_for_cuda() -> str:
    """What is missing and how to get it, or nothing. The first call on a machine compiles gsplat's kernels."""
    if not find_spec("gsplat"):
        return f"gsplat. Run: {install_command('cuda')}"
    from torch.utils.cpp_extension import get_default_build_root

    # Processes that compile at once delete each other's work. And stdout may be somebody's JSON.
    builds = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root())
    with FileLock(builds / "gsplat.lock"), redirect_stdout(sys.stderr):
        has_kernels = import_module("gsplat.cuda._backend")._C is not None
    return "" if has_kernels else f"nvcc to compile gsplat. Install version {torch.version.cuda} of the CUDA toolkit."


def describe(device: torch.device) -> dict[str, Any]:
    return machine() | {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "prior_precision": str(inference_dtype(device)).removeprefix("torch."),
    }
