"""A study's tables from a folder of records, in any format. Nothing is run."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.errors import InputError, look_up
from bench.reports.grid import Grid
from bench.reports.latex import latex
from bench.reports.markdown import markdown
from bench.reports.measured import grids_of
from bench.reports.notes import typed
from bench.reports.quoted import quoted_grid
from bench.reports.tidy import measured_csv, quoted_csv
from bench.store.files import user_path
from bench.studies.archive import load_records
from bench.studies.arms import Conditions, arms_of, require_known
from bench.studies.library import Library
from bench.studies.results import Results
from bench.studies.study import load_study

FORMATS = ("md", "tex", "csv")

_WRITERS: Mapping[str, Callable[[Grid], str]] = {"md": markdown, "tex": latex}


@dataclass(frozen=True)
class Tables:
    """One for each set of scenes and conditions."""

    results: Sequence[Results]
    hidden: Sequence[Results] = ()
    """Lesser variants that are on record too."""

    @cached_property
    def grids(self) -> list[Grid]:
        return [grid for results in self.results for grid in grids_of(results)]

    @property
    def hints(self) -> list[str]:
        """The options that would show each hidden variant which has more than a lone row."""
        full = [one for one in self.hidden if not one.is_lone_row]
        options = ([word for change in typed(one.conditions.settings) for word in ("--set", change)] for one in full)
        return list(dict.fromkeys(map(shlex.join, options)))

    def text(self, form: str = "md") -> str:
        look_up("format", form, dict.fromkeys(FORMATS))
        return measured_csv(self.results) if form == "csv" else "\n".join(map(_WRITERS[form], self.grids))


@dataclass(frozen=True)
class Quoted:
    """The paper's own figures for a study."""

    name: str

    @property
    def grids(self) -> list[Grid]:
        return list(filter(None, [quoted_grid(self.name)]))

    def text(self, form: str = "md") -> str:
        look_up("format", form, dict.fromkeys(FORMATS))
        return quoted_csv(self.name) if form == "csv" else _WRITERS[form](self.grids[0])


def published(study: str | Path) -> Quoted:
    if name := load_study(study).quotes:
        return Quoted(name)
    raise InputError(f"No paper has a table of its own for {study}. `bench table` without a name says which do.")


def tables(
    study: str | Path,
    out: Path | str = "runs",
    *,
    dataset: str | None = None,
    scenes: Sequence[str] | str = (),
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int | None = None,
) -> Tables:
    """The options only narrow the choice among what is on record. Without any record, every cell is missing."""
    declared, names = load_study(study), {scenes} if isinstance(scenes, str) else set(scenes)
    library = Library(load_records(out) if user_path(out).exists() else [])
    asked = Conditions(dataset or declared.dataset, preset or "default", settings or {})
    shown, hidden = library.discover(declared, settings, seeds)

    def is_wanted(results: Results) -> bool:
        conditions = results.conditions
        is_named = not names or names == set(results.scenes)
        return is_named and dataset in (None, conditions.dataset) and preset in (None, conditions.preset)

    if shown := list(filter(is_wanted, shown)):
        return Tables([one for one in shown if not one.is_lone_row] or shown, list(filter(is_wanted, hidden)))
    arms = arms_of(declared, asked)
    require_known(asked.settings, list(arms.values()))
    return Tables([Results(declared, asked, arms, {})])
