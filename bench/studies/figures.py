"""A study's results as numbers: one for each row, column, metric and seed."""

from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from bench.runs.record import Record
from bench.studies.measures import MEASURES, Measure, by_class, by_scene, overall
from bench.studies.results import Results
from bench.studies.statistics import Difference, contrast


class Key(NamedTuple):
    column: str
    metric: str
    part: str = ""
    """A scene or class; empty for the overall figure."""

    @property
    def measure(self) -> Measure:
        return MEASURES[self.metric]


@dataclass(frozen=True)
class Figure:
    values: tuple[float, ...]
    """One for each seed that has it."""
    failed: int
    missing: int
    """Seeds that other cells have, and that were not run here."""

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        return stdev(self.values) if len(self.values) > 1 else None

    @property
    def state(self) -> str:
        """Empty if every seed has a value."""
        if not self.values:
            return "failed" if self.failed else "missing" if self.missing else "n/a"
        faults = {"failed": self.failed, "missing": self.missing}
        return ", ".join(f"{count} {fault}" for fault, count in faults.items() if count)


def keys_of(results: Results) -> list[Key]:
    parts = {
        None: [],
        "scene": list(results.scenes),
        "class": list(dict.fromkeys(row["class"] for record in results.records for row in record.rows)),
    }[results.study.by]
    columns = results.study.columns
    return [Key(name, metric, part) for name in columns for metric in results.metrics(name) for part in (*parts, "")]


def figure(results: Results, row: str, key: Key) -> Figure:
    if key.column in results.study.rows[row].skip:
        return Figure((), 0, 0)
    scored = results.scored((row, key.column))
    failed = sum(bool(record.failed) for record in results.cells.get((row, key.column), {}).values())
    values = tuple(value for record in scored.values() if (value := _value(results, record, key)) is not None)
    if scored and not values:
        return Figure((), 0, 0)
    return Figure(values, failed, (len(results.seeds) or 1) - len(scored) - failed)


def difference(results: Results, row: str, key: Key) -> Difference | None:
    """From the reference row, in each column's first metric."""
    reference = results.study.reference
    if reference in (None, row) or key != Key(key.column, results.metrics(key.column)[0]) or key.measure.cost:
        return None
    assert reference is not None
    terms = [(1, results.scored((row, key.column))), (-1, results.scored((reference, key.column)))]
    return contrast(terms, key.metric, results.study.columns[key.column].queries)


def _value(results: Results, record: Record, key: Key) -> float | None:
    queries = results.study.columns[key.column].queries
    if not key.part:
        return overall(record, key.metric, queries)
    parts = by_scene(record, key.metric, queries) if results.study.by == "scene" else by_class(record, key.metric)
    return parts.get(key.part)
