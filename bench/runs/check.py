"""The regression gate: small runs against expected values, with tolerances from the spread over seeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from bench.errors import InputError, look_up
from bench.runs.plan import make_plan
from bench.runs.record import Record
from bench.runs.run import run
from bench.runs.trust import code_named, require_trust
from bench.scene.json_files import read_json
from bench.store.cache import scratch_folder
from bench.store.files import atomic_write, user_path

OURS = Path(__file__).with_name("expected.json")

_DEVIATIONS = 4
_LEAST_TOLERANCE = 0.02
"""A few seeds can agree by chance, where the next one moves a query."""


class Case(BaseModel):
    """The arguments of a run, and what it gave with each seed."""

    model_config = ConfigDict(extra="forbid")

    method: str
    dataset: str = "synthetic"
    data: str | None = None
    scenes: list[str] = []
    protocol: str | None = None
    scale: str = "whole"
    settings: dict[str, Any] = {}
    metric: str = "miou"
    measured: list[FiniteFloat] = []


class Expectations(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cases: dict[str, Case] = Field(min_length=1)


@dataclass(frozen=True)
class Verdict:
    case: str
    found: float | None
    """None if the run failed."""
    expected: float
    tolerance: float
    errors: list[str]

    @property
    def passed(self) -> bool:
        """A score far above what is expected fails too: it may be a leak."""
        return self.found is not None and abs(self.found - self.expected) <= self.tolerance


def check(expected: Path | str = OURS, cases: Sequence[str] = (), device: str = "auto") -> Iterator[Verdict]:
    """Run the named cases, or all, from an empty cache, since a cached result would hide a change of code."""
    chosen = _chosen(_read(expected), cases)
    for name, case in chosen.items():
        if len(case.measured) < 3:
            raise InputError(f"{expected}: '{name}' needs values from 3 seeds or more. Add them with --calibrate 6.")
    with scratch_folder() as folder:
        for name, case in chosen.items():
            record = _run(case, 0, device, folder)
            tolerance = max(_DEVIATIONS * stdev(case.measured), _LEAST_TOLERANCE)
            yield Verdict(name, _value(record, case), fmean(case.measured), tolerance, list(record.failed.values()))


def calibrate(expected: Path | str, seeds: int, cases: Sequence[str] = (), device: str = "auto") -> None:
    """Measure the cases anew, and rewrite the file. Seed 0, which `check` uses, is not among the seeds."""
    expectations = _read(expected)
    with scratch_folder() as folder:
        for name, case in _chosen(expectations, cases).items():
            records = (_run(case, seed, device, folder) for seed in range(1, seeds + 1))
            case.measured = [round(_required(name, record, case), 4) for record in records]
    with atomic_write(user_path(expected)) as file:
        file.write(expectations.model_dump_json(indent=1, exclude_defaults=True).encode() + b"\n")


def _read(path: Path | str) -> Expectations:
    found = read_json(user_path(path), Expectations, "a file of expected values")
    require_trust(path, (named for case in found.cases.values() for named in code_named(case.method, case.settings)))
    return found


def _chosen(expectations: Expectations, names: Sequence[str]) -> dict[str, Case]:
    return {name: look_up("case", name, expectations.cases) for name in names} or expectations.cases


def _run(case: Case, seed: int, device: str, out: Path) -> Record:
    data = Path(case.data) if case.data else None
    plan = make_plan(case.method, case.dataset, data, case.protocol, "default", case.scale, case.settings, seed)
    # Another machine rounds the fit of the Gaussians differently, which acts like another seed for it.
    reseeded = {key: seed for key in plan.settings.flattened() if key.endswith("geometry.seed")}
    options = case.model_dump(exclude={"metric", "measured", "settings"})
    return run(**options, settings=reseeded | case.settings, seed=seed, device=device, out=out, pictures=False)


def _value(record: Record, case: Case) -> float | None:
    return None if record.failed else look_up("metric", case.metric, record.metrics)


def _required(name: str, record: Record, case: Case) -> float:
    if (value := _value(record, case)) is None:
        raise InputError(f"'{name}' failed with {'; '.join(record.failed.values())}. Nothing was rewritten.")
    return value
