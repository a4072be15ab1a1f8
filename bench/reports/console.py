"""Tables for the terminal."""

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from bench.reports.grid import Cell, Grid, one_line


def for_terminal(grid: Grid, width: int) -> RenderableType:
    """A table of figures that would fold is turned on its side, if that makes it narrower."""
    if not grid.words and _width(grid) > width:
        grid = min(grid, grid.transposed(), key=_width)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(overflow="fold")
    for index, heading in enumerate(grid.headings):
        title = Text("\n".join(one_line(part) for part in heading if part))
        table.add_column(title, justify="left" if index in grid.words else "right", overflow="fold")
    for section, lines in grid.sections:
        if section:
            table.add_row(Text(one_line(section), "bold"))
        for line in lines:
            table.add_row(Text(one_line(line.label)), *map(_cell, line.cells))
    return Group(Text(one_line(grid.title), "bold"), table, *(Text(one_line(note)) for note in grid.notes), "")


def _width(grid: Grid) -> int:
    labels = [text for line in grid.lines for text in (line.label, line.section)]
    cells = zip(*([cell.text + cell.tail for cell in line.cells] for line in grid.lines), strict=True)
    columns = [labels, *([*heading, *texts] for heading, texts in zip(grid.headings, cells, strict=True))]
    return sum(3 + max(map(len, texts)) for texts in columns)


def _cell(cell: Cell) -> Text:
    style = {1: "bold", 2: "underline"}.get(cell.rank or 0, "") + " italic" * cell.is_quoted
    return Text.assemble((one_line(cell.text), style.strip()), one_line(cell.tail))
