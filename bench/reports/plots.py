"""A study's plots. The same records give the same bytes."""

import io
from collections.abc import Iterator
from itertools import cycle
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from bench.reports.grid import one_line
from bench.reports.measured import row_label
from bench.reports.notes import where
from bench.studies.figures import Key, figure, keys_of
from bench.studies.results import Results

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}
_PANELS_ACROSS = 4


@matplotlib.rc_context(STYLE)
def study_plots(results: Results) -> dict[str, Figure]:
    """By what each adds to the name of the study's files."""
    plots = {"": _curves(results) if results.study.axis else _bars(results)} if results.records else {}
    return plots | {f"-splits-{number}": plot for number, plot in enumerate(_split_numbers(results), 1)}


@matplotlib.rc_context(STYLE)
def encoded(plot: Figure, *forms: str) -> dict[str, bytes]:
    # A figure with a layout engine of its own is laid out and drawn twice for each file.
    ConstrainedLayoutEngine().execute(plot)
    files = {form: io.BytesIO() for form in forms}
    for form, file in files.items():
        plot.savefig(file, format=form, dpi=130, metadata={"CreationDate": None} if form == "pdf" else {})
    return {form: file.getvalue() for form, file in files.items()}


def _titled(results: Results, title: str, width: float, height: float) -> Figure:
    plot = Figure((width, height))
    plot.suptitle(fill(one_line(f"{title}: {where(results)}"), int(13 * width)), fontsize=9)
    return plot


def _curves(results: Results) -> Figure:
    study, plot = results.study, _titled(results, results.study.title, 5, 3.4)
    axes, keys = plot.subplots(), [Key(name, results.metrics(name)[0]) for name in study.columns]
    xs, factor, curves = [column.x for column in study.columns.values()], keys[0].measure.factor, []
    for row, marker in zip(study.rows, cycle("os^Dv"), strict=False):
        found = [figure(results, row, key) for key in keys]
        means, spreads = factor * np.array([(one.mean, one.spread or 0) for one in found], float).T
        curves.append(axes.errorbar(np.array(xs), means, spreads, marker=marker, capsize=3))
    axes.legend(curves, [one_line(row_label(results, row)) for row in study.rows], frameon=False)
    axes.set(
        xlabel=study.axis, ylabel=keys[0].measure.heading + " ± s.d. over seeds" * (len(results.seeds) > 1), xticks=xs
    )
    return plot


def _bars(results: Results) -> Figure:
    rows, keys = list(results.study.rows), [key for key in keys_of(results) if not key.part]
    across, down = min(len(keys), _PANELS_ACROSS), -(-len(keys) // _PANELS_ACROSS)
    plot = _titled(results, results.study.title, 2.6 + 2 * across, 0.4 + down * (0.75 + 0.25 * len(rows)))
    panels = plot.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, key in zip(panels, keys, strict=False):
        _bar_panel(axes, results, key)
    for axes in panels[len(keys) :]:
        axes.remove()
    panels[0].set_yticks(range(len(rows)), [one_line(row_label(results, row)) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return plot


def _bar_panel(axes: Axes, results: Results, key: Key) -> None:
    """A bar for the mean, and a dot for each seed."""
    for y, row in enumerate(results.study.rows):
        found, arm = figure(results, row, key), results.arms.get((row, key.column))
        values = key.measure.factor * np.array(found.values)
        if found.values:
            axes.barh(y, values.mean(), 0.7, color="#d9d9d9" if arm and arm.is_oracle else "#9ecae1")
            axes.plot(values, [y] * len(values), ".", color="#08306b", markersize=4)
        axes.annotate(found.state, (0.02, y), xycoords=("axes fraction", "data"), va="center", color="#b30000")
    axes.set_title(one_line(", ".join(filter(None, (key.column, key.measure.heading)))))
    axes.set_xlim(left=0)
    axes.xaxis.set_visible(axes.has_data())


def _split_numbers(results: Results) -> Iterator[Figure]:
    noted = {
        n: d.facts["split_numbers"] for r in results.records for n, d in r.details.items() if "split_numbers" in d.facts
    }
    for scene, nodes in noted.items() if "splits" in results.study.pictures else ():
        plot = _titled(results, f"Split numbers of the most divided nodes of {scene}", 6, 0.9 + 1.3 * len(nodes))
        panels = plot.subplots(len(nodes), sharex=True, squeeze=False).ravel()
        for axes, (node, numbers) in zip(panels, nodes.items(), strict=True):
            views = np.flatnonzero(numbers[0])
            raw, reference = np.array(numbers)[:, views]
            axes.plot(views, raw, ".-", color="tab:blue", label="raw")
            axes.plot(views, reference, color="tab:red", label="reference")
            for label, marker, chosen in (("pull only", "^", raw > reference), ("push only", "v", raw < reference)):
                axes.plot(views[chosen], raw[chosen], marker, color="black", markersize=4, label=label)
            axes.set(ylabel=f"node {node}", ylim=(0, raw.max(initial=0) + 1))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator("auto", integer=True))
        panels[-1].set_xlabel("view, in capture order")
        plot.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
        yield plot
