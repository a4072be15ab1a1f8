"""A study's results as tables: the figures, and their differences from the reference row."""

from bench.reports.grid import Cell, Grid, Line, ranked
from bench.reports.notes import DIFFERENCE_NOTE, notes_on, where
from bench.reports.quoted import quoted_grid, quoted_lines
from bench.studies.figures import Figure, Key, difference, figure, keys_of
from bench.studies.measures import Measure
from bench.studies.results import Results
from bench.studies.statistics import Difference

DIFFERENCE_HEADINGS = (
    ("", "difference"),
    ("95% interval", "these scenes"),
    ("95% interval", "other scenes"),
    ("", "in words"),
)


def grids_of(results: Results) -> list[Grid]:
    study, keys = results.study, keys_of(results)
    rows = sorted(study.rows, key=lambda row: _section(results, row))
    columns = [_column(results, rows, key) for key in keys]
    lines = [
        Line(row_label(results, row), cells, _section(results, row)) for row, *cells in zip(rows, *columns, strict=True)
    ]
    quoted, caveats = quoted_lines(results, keys)
    headings = [_heading(results, key) for key in keys]
    grid = Grid(f"{study.title}: {where(results)}", headings, lines + quoted, [*notes_on(results), *caveats])
    others = [_differences(results, keys), quoted_grid(study.quotes, results) if study.quotes and not quoted else None]
    return [grid.transposed() if study.transposed else grid, *filter(None, others)]


def row_label(results: Results, row: str) -> str:
    arms = [arm for (name, _), arm in results.arms.items() if name == row]
    is_reimplemented = any(arm.is_reimplementation for arm in arms)
    has_rivals = len({arm.name for arm in results.arms.values()}) > 1
    return row + "*" * (is_reimplemented and has_rivals) + "†" * any(arm.is_oracle for arm in arms)


def figure_cell(found: Figure, measure: Measure) -> Cell:
    if found.mean is None:
        return Cell(found.state)
    return Cell(measure.text(found.mean), "" if found.spread is None else measure.text(found.spread), found.state)


def difference_cells(found: Difference, measure: Measure, verdict: str) -> list[Cell]:
    def interval(half: float | None) -> str:
        return "n/a" if half is None else " to ".join(measure.text(found.mean + side, "+") for side in (-half, half))

    return [
        Cell(text) for text in (measure.text(found.mean, "+"), interval(found.here), interval(found.beyond), verdict)
    ]


def _column(results: Results, rows: list[str], key: Key) -> list[Cell]:
    cells = [figure_cell(figure(results, row, key), key.measure) for row in rows]
    arms = [results.arms.get((row, key.column)) for row in rows]
    return ranked(cells, [arm and (arm.protocol, arm.is_oracle) for arm in arms], key.measure.lower_is_better)


def _section(results: Results, row: str) -> str:
    """Empty for rows that are scored as the first is."""
    first = next(iter(results.arms))[0]
    own, usual = (
        {(arm.protocol, arm.is_oracle) for (name, _), arm in results.arms.items() if name == wanted}
        for wanted in (row, first)
    )
    return ", ".join(f"Under {protocol}" + ", an ORACLE" * is_oracle for protocol, is_oracle in sorted(own - usual))


def _heading(results: Results, key: Key) -> tuple[str, str]:
    if results.study.by:
        return ", ".join(filter(None, (key.column, key.measure.heading))), key.part or "overall"
    return key.column, key.measure.heading


def _differences(results: Results, keys: list[Key]) -> Grid | None:
    lines = [
        Line(
            row, difference_cells(found, key.measure, found.verdict()), ", ".join(filter(None, _heading(results, key)))
        )
        for key in keys
        for row in results.study.rows
        if (found := difference(results, row, key))
    ]
    title = f"Paired differences against {results.study.reference}"
    if len({line.label for line in lines}) == 1:
        title = f"Paired differences: {lines[0].label}, against {results.study.reference}"
        lines = [Line(line.section, line.cells) for line in lines]
    return Grid(title, DIFFERENCE_HEADINGS, lines, [DIFFERENCE_NOTE], frozenset({3})) if lines else None
