"""Each claim of the papers beside what was measured."""

from collections.abc import Iterator, Sequence

from bench.errors import abridged
from bench.reports.grid import Cell, Grid, Line
from bench.reports.measured import DIFFERENCE_HEADINGS, difference_cells
from bench.reports.notes import DIFFERENCE_NOTE, typed, where
from bench.studies.claims import Claim, load_claims
from bench.studies.results import Results

INTRODUCTION = (
    "Each line is the lead, in points, of the row that the claim favours, and its verdict follows from the intervals. "
    "The methods are our reimplementations. A claim that fails on other scenes or under other settings than the "
    "paper's may still hold there, so the papers' own figures are not set beside these."
)

_HEADINGS = (("", "measured on"), ("", "seeds"), *DIFFERENCE_HEADINGS)


def claim_grids(tables: Sequence[Results]) -> list[Grid]:
    words = frozenset({0, len(_HEADINGS) - 1})
    return [
        Grid(
            paper,
            _HEADINGS,
            [line for item in claims.items() for line in _lines(*item, tables)],
            [DIFFERENCE_NOTE],
            words,
        )
        for paper, claims in load_claims().items()
    ]


def _lines(text: str, claim: Claim, tables: Sequence[Results]) -> Iterator[Line]:
    section = f"{text} ({claim.source})"
    found = [(one, finding) for one in tables if one.study.name == claim.study for finding in claim.findings(one)]
    for results, (key, lower, difference) in found:
        conditions = results.conditions
        changes = abridged(typed(conditions.settings), 2)
        ground = ", ".join(filter(None, (where(results), f"{conditions.preset} preset", changes)))
        rival = f"against {claim.lower_in if lower == claim.higher else lower}"
        cells = difference_cells(difference, key.measure, difference.verdict("holds", "the reverse holds"))
        label = ", ".join(filter(None, (key.column, key.measure.heading, rival)))
        yield Line(label, [Cell(ground), Cell(str(difference.seeds)), *cells], section)
    if not found:
        yield Line(f"bench ablate {claim.study}", [*[Cell("-")] * (len(_HEADINGS) - 1), Cell("not measured")], section)
