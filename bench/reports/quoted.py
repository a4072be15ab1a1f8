"""Published figures as tables of their own, or as lines under measured ones."""

from collections.abc import Sequence
from dataclasses import replace

from bench.errors import look_up
from bench.reports.grid import Cell, Grid, Line, ranked
from bench.studies.figures import Key
from bench.studies.measures import MEASURES
from bench.studies.published import Paper, QuotedColumn, QuotedTable, published_tables
from bench.studies.results import Results

_NOTE = "Figures in italics are quoted, not measured here."


def quoted_grid(name: str, beside: Results | None = None) -> Grid | None:
    """With `beside`, only the columns that had its scenes and protocol; None if there is none."""
    paper, table = look_up("published table", name, published_tables())
    columns = _comparable(paper, table, beside) if beside else list(table.columns)
    if not columns:
        return None
    by_part = any(column.part for column in columns)

    def heading(column: QuotedColumn) -> tuple[str, str]:
        metric = MEASURES[column.metric].heading if column.metric in MEASURES else column.metric
        group = ", ".join(filter(None, (column.on, column.name, metric * by_part)))
        return group, (column.part or "overall") if by_part else metric

    protocols = dict.fromkeys(f"{column.on}: {paper.benchmarks[column.on].protocols[0]}" for column in columns)
    notes = [_NOTE, f"{paper.citation}.", f"Protocol on {'; '.join(protocols)}.", *table.notes]
    title = f"Quoted from {paper.name}, Table {table.number}: {table.title}"
    grid = Grid(title, list(map(heading, columns)), _lines(table, columns, ""), notes)
    return grid.transposed() if len(columns) > 20 else grid


def quoted_lines(results: Results, keys: Sequence[Key]) -> tuple[list[Line], list[str]]:
    """With their notes. Nothing, unless the study ran on the paper's scenes under the paper's protocol."""
    if not results.study.quotes:
        return [], []
    paper, table = look_up("published table", results.study.quotes, published_tables())
    comparable = {Key(c.name, c.metric, c.part): c for c in _comparable(paper, table, results)}
    if not set(keys) & set(comparable):
        return [], []
    source = f"Quoted from {paper.name}, Table {table.number}"
    return _lines(table, [comparable.get(key) for key in keys], source), [_NOTE, *table.notes]


def _comparable(paper: Paper, table: QuotedTable, results: Results) -> list[QuotedColumn]:
    def fits(column: QuotedColumn) -> bool:
        records = [
            record for place in results.cells if place[1] == column.name for record in results.scored(place).values()
        ]
        return any(map(paper.benchmarks[column.on].fits, records))

    return list(filter(fits, table.columns))


def _lines(table: QuotedTable, columns: Sequence[QuotedColumn | None], source: str) -> list[Line]:
    figures = {row: table.figures(row) for row in table.rows}
    rows = [row for row in table.rows if any(figures[row][column] != "-" for column in columns if column)]
    rows.sort(key=lambda row: row in table.variants)
    rules = [table.variants.get(row, "") for row in rows]

    def cells(column: QuotedColumn | None) -> list[Cell]:
        plain = [Cell(figures[row][column] if column else "-") for row in rows]
        if column and column.metric in MEASURES:
            plain = ranked(plain, rules, MEASURES[column.metric].lower_is_better)
        return [replace(cell, is_quoted=cell.text != "-") for cell in plain]

    sections = [", ".join(filter(None, (source, rule and f"ORACLE: {rule}"))) for rule in rules]
    return [Line(row, own, section) for row, section, *own in zip(rows, sections, *map(cells, columns), strict=True)]
