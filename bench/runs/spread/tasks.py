"""The pieces into which runs are cut, and how a process carries them out."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError
from bench.methods.external.process import logging_to
from bench.progress import showing_progress
from bench.runs.devices import choose_device, describe
from bench.runs.failure import Failure, attempt
from bench.runs.plan import Plan
from bench.runs.record import scene_folder
from bench.runs.request import Request
from bench.runs.runner import TRAINING, Need, Runner, make_runner
from bench.store.cache import Cache, Entry
from bench.store.digest import digest


@dataclass(frozen=True)
class Run:
    """What a job must know of one."""

    request: Request
    names: Sequence[str]
    folder: Path
    version: str
    """Its `version_of`, as the submitter's record will state it."""


def version_of(plan: Plan) -> str:
    return digest(plan.settings, plan.source, plan.method.version, plan.protocol.version)


@dataclass(frozen=True)
class Task:
    """A need, a training, or else a scene's method, pictures and score."""

    run: Run
    name: str
    """The scene's, or TRAINING."""
    need: Need | None = None
    is_training: bool = False
    weights: Entry | None = None

    def __str__(self) -> str:
        return f"{self.need.scene}: {self.need.stage}" if self.need else self.name


class Workshop:
    """It keeps the last run's runner, so that models are loaded once for many tasks."""

    def __init__(self, cache: Cache, device: torch.device, kind: str) -> None:
        self._make_runner = partial(make_runner, cache=cache, device=device, kind=kind)
        self._last: tuple[Run, Runner] | None = None

    def perform(self, task: Task) -> Any:
        """Its costs, Training or Outcome, or a Failure."""
        return attempt(partial(self._perform, task), task.run.folder, task.name)

    def _perform(self, task: Task) -> Any:
        run, runner = task.run, self._runner(task.run)
        if task.need:
            return runner.prepare(task.need)
        if task.is_training:
            return runner.train(run.folder)
        # A look in the cache, or a job that Slurm has started again, may have left some of the files.
        shutil.rmtree(scene_folder(run.folder, task.name), ignore_errors=True)
        if task.weights:
            with logging_to(run.folder / f"{TRAINING}.log"):
                runner.adopt(task.weights)
        return runner.run(task.name, run.folder, run.request.pictures)

    def _runner(self, run: Run) -> Runner:
        if not self._last or self._last[0].folder != run.folder:
            self._last, plan = None, run.request.plan()
            if version_of(plan) != run.version:
                raise InputError(f"The code of '{plan.method_name}' changed while its jobs waited. Run it again.")
            self._last = run, self._make_runner(plan, run.names)
        return self._last[1]


@dataclass(frozen=True)
class Report:
    results: list[Any]
    """One for each task."""
    hardware: dict[str, Any] | None = None


def carry_out_job(cache_root: Path, kind: str, tasks: Sequence[Task]) -> Report:
    """In a worker or on a node."""
    try:
        workshop = _workshop(cache_root, kind)
    except Exception as error:
        return Report([Failure.of(error)] * len(tasks))
    with showing_progress():
        return Report([workshop.perform(task) for task in tasks], describe(torch.device(kind)))


@cache
def _workshop(cache_root: Path, kind: str) -> Workshop:
    return Workshop(Cache(cache_root), choose_device(kind), kind)
