"""A table as plain text in cells, which each format escapes and styles in its own way."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby


@dataclass(frozen=True)
class Cell:
    text: str
    spread: str = ""
    remark: str = ""
    """What is wrong with it, such as a failed seed."""
    rank: int | None = None
    """1 is the best and 2 the second."""
    is_quoted: bool = False

    @property
    def tail(self) -> str:
        """All that follows the figure."""
        return f" ± {self.spread}" * bool(self.spread) + f" ({self.remark})" * bool(self.remark)


@dataclass(frozen=True)
class Line:
    label: str
    cells: Sequence[Cell]
    section: str = ""


@dataclass(frozen=True)
class Grid:
    title: str
    headings: Sequence[tuple[str, str]]
    """For each cell of a line: that of its group, and its own."""
    lines: Sequence[Line]
    notes: Sequence[str] = ()
    words: frozenset[int] = field(default_factory=frozenset)
    """The cells that hold words, which align left."""

    @property
    def sections(self) -> list[tuple[str, list[Line]]]:
        return [(name, list(lines)) for name, lines in groupby(self.lines, lambda line: line.section)]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper line of headings, with the width of each; empty if it would be blank."""
        groups = [(name, len(list(members))) for name, members in groupby(group for group, _ in self.headings)]
        return groups if any(name for name, _ in groups) else []

    @property
    def flat_headings(self) -> list[str]:
        return [": ".join(filter(None, heading)) for heading in self.headings]

    def transposed(self) -> Grid:
        lines = [
            Line(name, [line.cells[index] for line in self.lines], group)
            for index, (group, name) in enumerate(self.headings)
        ]
        return replace(self, headings=[(line.section, line.label) for line in self.lines], lines=lines)


def ranked(cells: Sequence[Cell], contests: Sequence[Hashable], lower_is_better: bool = False) -> list[Cell]:
    """One column, ranked within each contest as printed, so that figures which look equal share a rank."""
    values = [None if cell.remark else _number(cell.text) for cell in cells]
    result = list(cells)
    for index, (value, contest) in enumerate(zip(values, contests, strict=True)):
        rivals = {other for other, its in zip(values, contests, strict=True) if its == contest and other is not None}
        if value is not None and len(rivals) > 1:
            rank = 1 + sorted(rivals, reverse=not lower_is_better).index(value)
            result[index] = replace(cells[index], rank=rank if rank <= 2 else None)
    return result


def one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _number(text: str) -> float | None:
    return float(text) if text.removeprefix("-").replace(".", "", 1).isdecimal() else None
