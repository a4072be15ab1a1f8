"""Every run, whatever study it is of: its score against its time, and its worst queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from operator import itemgetter
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure as Plot
from matplotlib.ticker import LogFormatter

from bench.errors import abridged
from bench.oracles.diagnosis import CAUSES
from bench.reports.grid import Cell, Grid, Line, one_line
from bench.reports.measured import figure_cell
from bench.reports.montage import jpeg, picture_of, query_picture, shrunk
from bench.reports.notes import machine_notes, typed
from bench.reports.plots import STYLE
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import Record
from bench.studies.figures import Figure
from bench.studies.identity import agreeing, scenes_of
from bench.studies.measures import MEASURES, overall, usual_metrics
from bench.studies.statistics import objects

_WORST_OF_A_RUN, _WORST = 3, 36


@dataclass(frozen=True)
class Board:
    """Runs that were asked the same questions on one machine."""

    title: str
    runs: dict[str, list[Record]]
    """A record for each seed, by the method and its settings."""

    @property
    def first(self) -> Record:
        return next(iter(self.runs.values()))[0]

    @property
    def metrics(self) -> tuple[str, ...]:
        is_trained = any(record.training for records in self.runs.values() for record in records)
        return *usual_metrics(self.first.protocol), "method_seconds", *["training_seconds"] * is_trained

    def grid(self) -> Grid:
        lines = [
            Line(name, [*(figure_cell(_figure(runs, m), MEASURES[m]) for m in self.metrics), Cell(str(len(runs)))])
            for name, runs in self.runs.items()
        ]
        headings = [("", MEASURES[metric].heading) for metric in self.metrics]
        notes = machine_notes([record for records in self.runs.values() for record in records])
        return Grid(self.title, [*headings, ("", "seeds")], lines, list(notes))

    @matplotlib.rc_context(STYLE)
    def plot(self) -> Plot | None:
        """Time is that of the method's own stages. Each method's plainest run is named."""
        plot = Plot((5.6, 3.2))
        named: dict[str, Artist] = {}
        axes = plot.subplots()
        for records in sorted(self.runs.values(), key=lambda records: len(records[0].changed)):
            first, score = records[0], _figure(records, self.metrics[0]).mean
            times = [sum(overall(r, f"{stage}_seconds") or 0 for stage in ("method", "training")) for r in records]
            if score is not None and all(times):
                name = one_line(first.method) + " (ORACLE)" * first.oracle
                style: dict[str, Any] = {"color": "#bbbbbb", "markersize": 3, "zorder": 1} if name in named else {}
                named.setdefault(name, axes.plot(fmean(times), 100 * score, "o", **style)[0])
        plot.legend(list(named.values()), list(named), loc="outside right upper", frameon=False)
        axes.set(xscale="log", xlabel="seconds for a scene, and any training", ylabel=MEASURES[self.metrics[0]].heading)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.6)))
        return plot if named else None


@dataclass(frozen=True)
class Miss:
    iou: float
    query: str
    caption: str
    picture: bytes | None


def boards_of(records: Sequence[Record]) -> list[Board]:
    asked = defaultdict(list)
    for record in (r for r in records if scenes_of(r) and r.protocol in RUN_PROTOCOLS):
        asked[record.dataset, scenes_of(record), record.protocol, record.protocol_version, record.scale or ""].append(
            record
        )
    return [
        Board(
            f"{dataset} ({abridged(scenes)}), {protocol} v{version}" + f", {scale} scale" * bool(scale), _by_run(group)
        )
        for (dataset, scenes, protocol, version, scale), members in sorted(asked.items())
        for group in agreeing(sorted(members, key=lambda record: bool(record.failed)), timed=True)
    ]


def worst_queries(boards: Sequence[Board]) -> list[Miss]:
    """Of each method's plainest run on each board, among the queries that its scale is meant for."""
    # Many score 0, so the boards take turns.
    turns = zip_longest(*(sorted(_misses(board), key=itemgetter(0)) for board in boards))
    found = sorted([miss for turn in turns for miss in turn if miss][:_WORST], key=itemgetter(0))
    misses = []
    for iou, record, name, scene, text in found:
        path, diagnosis = picture_of(record, scene, query_picture(text)), record.details[scene].oracle_diagnosis
        losses = next((row for row in diagnosis.rows if row.get("query") == text), {}) if diagnosis else {}
        lost = ", ".join(f"{cause} {100 * losses[cause]:.0f}" for cause in CAUSES if losses.get(cause))
        caption = f"{name}; {scene}, {record.protocol}, {record.scale} scale" + f"; lost: {lost}" * bool(lost)
        misses.append(Miss(iou, text, caption, jpeg(shrunk(path)) if path else None))
    return misses


def _misses(board: Board) -> Iterator[tuple[float, Record, str, str, str]]:
    plainest: dict[str, tuple[str, Record]] = {}
    for name, (record, *_) in sorted(board.runs.items(), key=lambda item: len(item[1][0].changed)):
        plainest.setdefault(record.method, (name, record))
    for name, record in plainest.values():
        if any("query" in row for details in record.details.values() for row in details.rows):
            scores = objects(record, "miou", record.scale if record.scale in record.groups else None)
            for (scene, text), (iou, _) in sorted(scores.items(), key=lambda item: item[1][0])[:_WORST_OF_A_RUN]:
                yield iou, record, name, scene, text


def _by_run(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Of a run's repeats, the latest that ended."""
    runs: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in sorted(records, key=lambda record: not record.failed):
        name = record.method + f" v{record.method_version}" * bool(record.method_version) + " (ORACLE)" * record.oracle
        changes = typed({key: record.config[key] for key in record.changed})
        runs[", ".join([name, *["paper preset"] * (record.preset == "paper"), *changes])][record.seed or 0] = record
    return {name: [seeds[seed] for seed in sorted(seeds)] for name, seeds in sorted(runs.items())}


def _figure(records: Sequence[Record], metric: str) -> Figure:
    values = [overall(record, metric) for record in records if not record.failed]
    return Figure(tuple(value for value in values if value is not None), len(records) - len(values), 0)
