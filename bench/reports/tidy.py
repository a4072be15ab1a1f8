"""Tables as CSV, with one figure a line."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bench.errors import look_up
from bench.reports.grid import one_line
from bench.reports.notes import typed
from bench.studies.figures import difference, figure, keys_of
from bench.studies.published import published_tables
from bench.studies.results import Results

_RUN = ("study", "dataset", "scenes", "preset", "settings", "row", "column", "method", "protocol", "scale", "oracle")
_FIGURE = ("metric", "part", "mean", "sd", "seeds", "state")
_DIFFERENCE = ("reference", "difference", "half_width_these_scenes", "half_width_other_scenes", "verdict")
_QUOTED = ("paper", "table", "benchmark", "protocol", "variant", "row", "column", "metric", "part", "quoted")


def measured_csv(tables: Sequence[Results]) -> str:
    """In the tables' own units, so scores are percentages."""
    return _csv((*_RUN, *_FIGURE, *_DIFFERENCE), (line for results in tables for line in _lines(results)))


def quoted_csv(name: str) -> str:
    paper, table = look_up("published table", name, published_tables())
    source = (paper.name, table.number)
    lines = [
        (*source, c.on, paper.benchmarks[c.on].protocols[0], table.variants.get(row), row, c.name, c.metric, c.part, x)
        for row in table.rows
        for c, x in table.figures(row).items()
        if x != "-"
    ]
    return _csv(_QUOTED, (dict(zip(_QUOTED, line, strict=True)) for line in lines))


def _lines(results: Results) -> Iterator[dict[str, Any]]:
    study, conditions, keys = results.study, results.conditions, keys_of(results)
    table = {"study": study.name, "dataset": conditions.dataset, "scenes": " ".join(results.scenes)}
    table |= {"preset": conditions.preset, "settings": " ".join(typed(conditions.settings))}
    for row, key in ((row, key) for row in study.rows for key in keys):
        line: dict[str, Any] = table | {"row": row, "column": key.column, "metric": key.metric, "part": key.part}
        if arm := results.arms.get((row, key.column)):
            line |= {"method": arm.name, "protocol": arm.protocol, "scale": arm.scale, "oracle": arm.is_oracle}
        found = figure(results, row, key)
        line |= {"seeds": len(found.values), "state": found.state or "measured"}
        numbers = {"mean": found.mean, "sd": found.spread}
        if moved := difference(results, row, key):
            line |= {"reference": study.reference, "verdict": moved.verdict()}
            numbers |= dict(zip(_DIFFERENCE[1:4], (moved.mean, moved.here, moved.beyond), strict=True))
        yield line | {name: round(key.measure.factor * x, 4) + 0.0 for name, x in numbers.items() if x is not None}


def _csv(fields: Sequence[str], lines: Iterable[Mapping[str, Any]]) -> str:
    file = io.StringIO()
    writer = csv.DictWriter(file, fields, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in line.items()} for line in lines)
    return file.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + one_line(value)
