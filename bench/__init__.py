"""splatbench: a benchmark harness for 3D Gaussian segmentation. The names here are its public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.errors import InputError
    from bench.reports.comparison import compare
    from bench.reports.frames import query_dataset, query_frame
    from bench.reports.report import report
    from bench.reports.tables import published, tables
    from bench.reports.viewer.server import view
    from bench.runs.data_check import check_data
    from bench.runs.data_get import get_data
    from bench.runs.export import export_gaussians
    from bench.runs.listing import available
    from bench.runs.record import Record, load_record
    from bench.runs.run import run
    from bench.runs.saved import SavedScene
    from bench.runs.score import score
    from bench.runs.selecting.captures import open_scene
    from bench.runs.selecting.select import select
    from bench.store.upkeep import cache_usage, prune_cache
    from bench.studies.ablate import Ablation
    from bench.studies.archive import load_records, pack_records

__all__ = [
    "Ablation",
    "InputError",
    "Record",
    "SavedScene",
    "available",
    "cache_usage",
    "check_data",
    "compare",
    "export_gaussians",
    "get_data",
    "load_record",
    "load_records",
    "open_scene",
    "pack_records",
    "prune_cache",
    "published",
    "query_dataset",
    "query_frame",
    "report",
    "run",
    "score",
    "select",
    "tables",
    "view",
]

# Each is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "Ablation": "bench.studies.ablate",
    "InputError": "bench.errors",
    "Record": "bench.runs.record",
    "SavedScene": "bench.runs.saved",
    "available": "bench.runs.listing",
    "cache_usage": "bench.store.upkeep",
    "check_data": "bench.runs.data_check",
    "compare": "bench.reports.comparison",
    "export_gaussians": "bench.runs.export",
    "get_data": "bench.runs.data_get",
    "load_record": "bench.runs.record",
    "load_records": "bench.studies.archive",
    "open_scene": "bench.runs.selecting.captures",
    "pack_records": "bench.studies.archive",
    "prune_cache": "bench.store.upkeep",
    "published": "bench.reports.tables",
    "query_dataset": "bench.reports.frames",
    "query_frame": "bench.reports.frames",
    "report": "bench.reports.report",
    "run": "bench.runs.run",
    "score": "bench.runs.score",
    "select": "bench.runs.selecting.select",
    "tables": "bench.reports.tables",
    "view": "bench.reports.viewer.server",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_MODULES[name]), name)
