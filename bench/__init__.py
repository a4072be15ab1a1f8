"""splatbench: a benchmark harness for 3D Gaussian segmentation. The names here are its public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.errors import InputError
    from bench.runs.listing import available
    from bench.runs.record import Record, load_record
    from bench.runs.run import run
    from bench.runs.saved import SavedScene

__all__ = ["InputError", "Record", "SavedScene", "available", "load_record", "run"]

# Each is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "InputError": "bench.errors",
    "Record": "bench.runs.record",
    "SavedScene": "bench.runs.saved",
    "available": "bench.runs.listing",
    "load_record": "bench.runs.record",
    "run": "bench.runs.run",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)
