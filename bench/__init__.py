"""splatbench: a benchmark harness for 3D Gaussian segmentation. The names here are its public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.errors import InputError
    from bench.reports.comparison import compare
    from bench.reports.frames import query_dataset, query_frame
    from bench.reports.report import report
    from bench.reports.tables import published, tables
    from bench.runs.data_check import check_data
    from bench.runs.data_get import get_data
    from bench.runs.export import export_gaussians
    from bench.runs.listing import available
    from bench.runs.record import Record, load_record
    from bench.runs.run import run
    from bench.runs.saved import SavedScene
    from bench.runs.score import score
    from bench.studies.ablate import Ablation
    from bench.studies.archive import load_records, pack_records

__all__ = [
    "Ablation",
    "InputError",
    "Record",
    "SavedScene",
    "available",
    "check_data",
    "compare",
    "export_gaussians",
    "get_data",
    "load_record",
    "load_records",
    "pack_records",
    "published",
    "query_dataset",
    "query_frame",
    "report",
    "run",
    "score",
    "tables",
]

# Each is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "Ablation": "bench.studies.ablate",
    "InputError": "bench.errors",
    "Record": "bench.runs.record",
    "SavedScene": "bench.runs.saved",
    "available": "bench.runs.listing",
    "check_data": "bench.runs.data_check",
    "compare": "bench.reports.comparison",
    "export_gaussians": "bench.runs.export",
    "get_data": "bench.runs.data_get",
    "load_record": "bench.runs.record",
    "load_records": "bench.studies.archive",
    "pack_records": "bench.studies.archive",
    "published": "bench.reports.tables",
    "query_dataset": "bench.reports.frames",
    "query_frame": "bench.reports.frames",
    "report": "bench.reports.report",
    "run": "bench.runs.run",
    "score": "bench.runs.score",
    "tables": "bench.reports.tables",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)
