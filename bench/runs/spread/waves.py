"""Runs as three waves of jobs: priors and geometry, then training, then each scene's method and score.

The submitter computes nothing. It checks the inputs, takes what the cache has, and makes the records.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError
from bench.progress import note, track
from bench.runs.draft import Draft
from bench.runs.failure import Failure
from bench.runs.record import Record
from bench.runs.request import Request
from bench.runs.runner import TRAINING, Need, make_runner
from bench.runs.spread.executor import Ending, Executor
from bench.runs.spread.tasks import Report, Task, Workshop, carry_out_job
from bench.runs.spread.underway import Underway
from bench.store.cache import Cache, ClosedCache

_CPU = torch.device("cpu")

OnDone = Callable[[int, Record | Exception], None]
"""Given a request's index, with its saved record or with the error that a serial run would have raised."""


def spread(requests: Sequence[Request], executor: Executor, out: Path, identity: str, on_done: OnDone) -> None:
    """`identity` is the same when the same command is given again, however much of its work is left."""
    cache, runs = Cache(), {}
    checked: dict[str, dict[str, str]] = {}
    with ExitStack() as stack:
        for index, request in enumerate(requests):
            try:
                plan = request.plan()
                draft = stack.enter_context(closing(Draft(plan, request.scenes, out)))
                runner = make_runner(plan, draft.names, cache, _CPU, executor.kind)
                if (inputs := repr(replace(request, seed=0, scale="", pictures=False))) not in checked:
                    checked[inputs] = runner.check()
                draft.record.models |= checked[inputs]
                runs[Underway(request, plan, draft, runner.needs())] = index
            except Exception as error:
                on_done(index, error)
        if runs:
            with executor.opened(out, identity):
                waves = _Waves(list(runs), executor, cache.root.absolute())
                for run, result in waves.carry_out():
                    on_done(runs[run], result)


class _Waves:
    def __init__(self, runs: Sequence[Underway], executor: Executor, cache_root: Path) -> None:
        self._runs, self._executor = {run.run.folder: run for run in runs}, executor
        self._job = partial(carry_out_job, cache_root, executor.kind)
        self._reader = Workshop(ClosedCache(cache_root), _CPU, executor.kind)
        self._machine: Mapping[str, Any] | None = None

    def carry_out(self) -> Iterator[tuple[Underway, Record | Exception]]:
        runs = list(self._runs.values())
        self._prepare(runs)
        trainings = [(run.training_key, task) for run in runs for task in run.training_tasks()]
        for task, result in self._wave(TRAINING, trainings):
            self._runs[task.run.folder].add(task.name, result)
        yield from ((run, self._finish(run)) for run in runs if run.is_done)
        scenes = [((run.fit_key, task.name), task) for run in runs for task in run.scene_tasks()]
        for task, result in self._wave("scenes", scenes):
            run = self._runs[task.run.folder]
            run.add(task.name, result)
            if run.is_done:
                yield run, self._finish(run)

    def _prepare(self, runs: Sequence[Underway]) -> None:
        sharers: dict[Need, list[Underway]] = defaultdict(list)
        for run in runs:
            for need in run.needs:
                sharers[need].append(run)
        # Priors that differ in their settings may still share masks, so one job makes all those of a scene.
        keyed = [
            ((need.stage, need.scene, need.stage == "geometry" and need.settings), Task(run.run, need.needed_by, need))
            for need, (run, *_) in sharers.items()
        ]
        for task, result in self._wave("inputs", keyed):
            assert task.need
            for run in sharers[task.need]:
                run.add_need(task.need, result, is_own=run.run is task.run)

    def _wave(self, wave: str, keyed: Sequence[tuple[Hashable, Task]]) -> Iterator[tuple[Task, Any]]:
        """Tasks with one key would wait for each other's entries in the cache, so they make one job."""
        groups: dict[Hashable, list[Task]] = defaultdict(list)
        for key, task in track(keyed, "Looking in the cache"):
            is_hopeless = task.name in self._runs[task.run.folder].renewed
            if is_hopeless or isinstance(result := self._reader.perform(task), Failure):
                groups[key].append(task)
            else:
                yield task, result
        jobs = list(groups.values())
        for done, ending in enumerate(self._executor.map(self._job, jobs, wave), 1):
            tasks = jobs[ending.index]
            report = ending.result or Report([Failure("JobError", ending.fault or "", "")] * len(tasks))
            has_failed = any(isinstance(result, Failure) for result in report.results)
            note(f"[{wave} {done}/{len(jobs)}] {tasks[0]} {'FAILED' if has_failed else 'done'}")
            self._machine = report.hardware or self._machine
            for task, result in zip(tasks, report.results, strict=True):
                self._runs[task.run.folder].machines += [report.hardware] if report.hardware else []
                yield task, _with_log(result, ending) if isinstance(result, Failure) else result

    def _finish(self, run: Underway) -> Record | Exception:
        try:
            return run.finish(self._machine or self._executor.hardware(), self._executor.jobs)
        except InputError as error:
            return error


def _with_log(failure: Failure, ending: Ending) -> Failure:
    log = ending.log.read_text("utf-8", "replace") if ending.log.is_file() else ""
    return replace(failure, report=f"{failure.report or failure}\n\nThe job's log:\n{log}")
