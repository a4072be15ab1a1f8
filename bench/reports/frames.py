"""The result for each query or class, for analysis elsewhere."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from bench.errors import InputError, install_command
from bench.reports.notes import typed
from bench.runs.record import Record
from bench.studies.archive import load_records

_RUN = ("method", "method_version", "dataset", "protocol", "protocol_version", "scale", "preset", "seed", "oracle")


def query_frame(records: Sequence[Record] | Path | str = "runs") -> pd.DataFrame:
    """A line for each (frame, query) pair, or each class, of each finished run. Figures are fractions."""
    found = load_records(records) if isinstance(records, Path | str) else records
    return pd.DataFrame([line for run, record in enumerate(found) if not record.failed for line in _lines(run, record)])


def query_dataset(records: Sequence[Record] | Path | str = "runs") -> Any:
    """The same as a Hugging Face `Dataset`."""
    # A folder called datasets in the working directory would pass for the package.
    if not (spec := find_spec("datasets")) or not spec.origin:
        raise InputError(f"This needs Hugging Face's datasets. Run: {install_command('hub')}")
    return import_module("datasets").Dataset.from_pandas(query_frame(records), preserve_index=False)


def _lines(run: int, record: Record) -> Iterator[dict[str, Any]]:
    changes = " ".join(typed({key: record.config[key] for key in record.changed}))
    about = {"run": run} | {name: getattr(record, name) for name in _RUN} | {"settings": changes}
    rows = [{"scene": scene} | row for scene, details in record.details.items() for row in details.rows]
    # A protocol that pools its scenes has rows only for the whole split.
    return (about | row for row in rows or [{"scene": None} | row for row in record.rows])
