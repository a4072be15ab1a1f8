"""Tables as GitHub's Markdown."""

import re
from collections.abc import Iterable

from bench.reports.grid import Cell, Grid, one_line


def markdown(grid: Grid) -> str:
    rules = [":--", *(":--" if index in grid.words else "--:" for index in range(len(grid.headings)))]
    rows = [_row(["", *map(escaped, grid.flat_headings)]), _row(rules)]
    for section, lines in grid.sections:
        rows += [_row([f"**{escaped(section)}**", *[""] * len(grid.headings)])] * bool(section)
        rows += [_row([escaped(line.label), *map(_cell, line.cells)]) for line in lines]
    notes = "\n".join(f"- {escaped(note)}" for note in grid.notes)
    return "\n\n".join(filter(None, (f"### {escaped(grid.title)}", "\n".join(rows), notes))) + "\n"


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    text = f"_{escaped(cell.text)}_" if cell.is_quoted else escaped(cell.text)
    return {1: f"**{text}**", 2: f"<ins>{text}</ins>"}.get(cell.rank or 0, text) + escaped(cell.tail)
