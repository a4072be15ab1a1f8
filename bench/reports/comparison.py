"""Two runs against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.errors import InputError, abridged
from bench.reports.grid import Cell, Grid, Line
from bench.reports.measured import DIFFERENCE_HEADINGS, difference_cells
from bench.reports.notes import DIFFERENCE_NOTE, typed
from bench.runs.record import Record, load_record
from bench.studies.identity import unshared_stages
from bench.studies.measures import MEASURES, usual_metrics
from bench.studies.statistics import Difference, contrast, objects, same_questions

_MOVES_SHOWN = 10


class Move(NamedTuple):
    scene: str
    name: str
    """A query's or a class's."""
    a: float
    b: float


@dataclass(frozen=True)
class Comparison:
    a: Record
    b: Record
    differences: dict[str, Difference]
    """B less A, by metric."""
    moves: list[Move]
    """In the protocol's first metric, the greatest first."""

    @property
    def grids(self) -> list[Grid]:
        lines = []
        for metric, found in self.differences.items():
            measure = MEASURES[metric]
            own = [Cell(measure.text(record.metrics[metric])) for record in (self.a, self.b)]
            verdict = found.verdict("B is higher", "B is lower")
            lines.append(Line(measure.heading, own + difference_cells(found, measure, verdict)))
        headings = [("", "A"), ("", "B"), *DIFFERENCE_HEADINGS]
        title = f"B against A, under {self.a.protocol} on {abridged(self.a.scenes)}"
        summary = Grid(title, headings, lines, self._notes(), frozenset({len(headings) - 1}))

        measure = MEASURES[usual_metrics(self.a.protocol)[0]]
        moved = [
            Line(
                m.name,
                [Cell(text) for text in (m.scene or "all", *map(measure.text, m[2:]), measure.text(m.b - m.a, "+"))],
            )
            for m in self.moves[:_MOVES_SHOWN]
        ]
        names = [("", name) for name in ("scene", "A", "B", "difference")]
        return [summary, *[Grid("What moved most", names, moved, words=frozenset({0}))] * bool(moved)]

    def _notes(self) -> list[str]:
        a, b = self.a, self.b
        changed = [key for key in a.config if key in b.config and a.config[key] != b.config[key]]
        notes = [
            ", ".join([f"{letter}: {r.method}" + " (an ORACLE)" * r.oracle, f"scale {r.scale}", f"seed {r.seed}"])
            + "".join(f", {change}" for change in typed({key: r.config[key] for key in changed}))
            for letter, r in (("A", a), ("B", b))
        ]
        if stages := unshared_stages([a, b]):
            notes.append(f"The runs do not share one result of: {', '.join(stages)}.")
        return [*notes, DIFFERENCE_NOTE, "Two runs cannot show how much a seed matters; `bench ablate` can."]


def compare(run_a: Record | Path | str, run_b: Record | Path | str) -> Comparison:
    """Each is a record, a run's folder or its file."""
    a, b = (run if isinstance(run, Record) else load_record(run) for run in (run_a, run_b))
    for letter, record in (("A", a), ("B", b)):
        if not record.metrics:
            raise InputError(f"Run {letter} has no overall score: it failed or has no labels. Compare finished runs.")
    if (a.protocol, a.protocol_version) != (b.protocol, b.protocol_version):
        rules = " and ".join(f"{record.protocol} v{record.protocol_version}" for record in (a, b))
        raise InputError(f"The runs were scored under {rules}, which do not compare. Run both under one protocol.")
    if not same_questions(a, b):
        scenes = " and ".join(f"({abridged(record.scenes)})" for record in (a, b))
        raise InputError(f"The runs differ in their scenes or labels: {scenes}. Run both on the same data.")
    found = {metric: contrast([(1, {0: b}), (-1, {0: a})], metric) for metric in a.metrics if metric in MEASURES}
    before, after = (objects(record, usual_metrics(a.protocol)[0]) for record in (a, b))
    moves = [Move(*key, before[key][0], after[key][0]) for key in before if key in after and before[key] != after[key]]
    differences = {metric: difference for metric, difference in found.items() if difference}
    return Comparison(a, b, differences, sorted(moves, key=lambda move: -abs(move.b - move.a)))
