"""Running a method on a dataset."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from bench.progress import showing_progress
from bench.runs.draft import Draft
from bench.runs.failure import attempt
from bench.runs.plan import Plan
from bench.runs.record import Record
from bench.runs.request import Request
from bench.runs.runner import TRAINING, make_runner
from bench.runs.spread.choose import choose_executor
from bench.runs.spread.executor import Executor
from bench.store.cache import Cache
from bench.store.files import user_path


def run(
    method: str,
    dataset: str,
    *,
    data: Path | str | None = None,
    scenes: Sequence[str] | str = (),
    protocol: str | None = None,
    preset: str = "default",
    scale: str = "whole",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    out: Path | str = "runs",
    pictures: bool = True,
    progress: bool = False,
    jobs: int | None = None,
    slurm: Mapping[str, object] | None = None,
) -> Record:
    """Fit, question and score each scene, and save the record, predictions and pictures in a new folder under `out`.

    The arguments are those of `bench run`; `settings` and `slurm` map the keys of `--set` and `--slurm` to values. Bad
    input raises InputError before any long work. A scene that fails later is listed in the record's `failed`, and the
    others still run.
    """
    folder = Path(data) if data else None
    request = Request(method, dataset, folder, protocol, preset, scale, settings or {}, seed, scenes, pictures)
    plan = request.plan()
    with showing_progress(progress):
        if executor := choose_executor(jobs, slurm, device):
            return _spread_out(request, executor, user_path(out))
        return carry_out(plan, scenes, device, Path(out), Cache(), pictures)


def carry_out(plan: Plan, scenes: Sequence[str] | str, device: str, out: Path, cache: Cache, pictures: bool) -> Record:
    """In this process."""
    with closing(Draft(plan, scenes, out)) as draft:
        # torch takes seconds to import, which a mistyped name should not have to wait for.
        from bench.runs.devices import choose_device, describe

        chosen, folder = choose_device(device), draft.folder
        runner = make_runner(plan, draft.names, cache, chosen, chosen.type)
        draft.record.models |= runner.check()
        if plan.entry.is_trained:
            draft.add(TRAINING, attempt(partial(runner.train, folder), folder, TRAINING))
        for name in [] if draft.failures else draft.names:
            draft.add(name, attempt(partial(runner.run, name, folder, pictures), folder, name))
        return draft.finish(describe(chosen))


def _spread_out(request: Request, executor: Executor, out: Path) -> Record:
    from bench.runs.spread.waves import spread

    results: dict[int, Record | Exception] = {}
    spread([request], executor, out, repr(request), results.__setitem__)
    if isinstance(result := results[0], Exception):
        raise result
    return result
