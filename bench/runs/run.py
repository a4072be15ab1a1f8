"""Running a method on a dataset."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bench.errors import InputError, abridged
from bench.methods.external.config import ExternalConfig
from bench.methods.external.process import logging_to
from bench.oracles.diagnosis import Ceilings, diagnose
from bench.progress import note, showing_progress
from bench.protocols.protocol import Protocol, Score
from bench.runs.official import compare_with_official
from bench.runs.plan import Plan, chosen_scenes, make_plan
from bench.runs.record import Record, environment
from bench.store.cache import Cache
from bench.store.cost import total
from bench.store.files import safe_name

_OPEN_VOCABULARY = "bench.runs.open_vocabulary:OpenVocabularyRunner"
_SUPERVISED = "bench.runs.supervised:SupervisedRunner"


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
) -> Record:
    """Fit, question and score each scene, and save the record, predictions and pictures in a new folder under `out`.

    The arguments are those of `bench run`; `settings` maps the keys of `--set` to values. Bad input raises InputError
    before any long work. A scene that fails later is listed in the record's `failed`, and the others still run.
    """
    plan = make_plan(method, dataset, Path(data) if data else None, protocol, preset, scale, settings or {}, seed)
    with showing_progress(progress):
        return carry_out(plan, scenes, device, Path(out), Cache(), pictures)


def carry_out(plan: Plan, scenes: Sequence[str] | str, device: str, out: Path, cache: Cache, pictures: bool) -> Record:
    names = chosen_scenes(plan.dataset, scenes)
    unlabelled = [name for name in names if plan.exam(name).truth is None]
    record = Record(
        method=plan.method_name,
        dataset=plan.dataset_name,
        protocol=plan.protocol.name,
        scale=plan.scale,
        unlabelled=unlabelled,
        left_out=[name for name in plan.dataset.scene_names() if name not in names],
        oracle=plan.protocol.is_oracle or plan.settings.flattened().get("priors") == "oracle",
        reimplementation=plan.entry.reimplementation,
        preset=plan.preset,
        seed=plan.seed,
        protocol_version=plan.protocol.version,
        method_version=plan.method.version,
        config=plan.settings.flattened(),
        changed=plan.changed,
        models={"method": plan.source} if plan.source else {},
    )
    # A scene without labels adds nothing to a score, so it runs only if it is named or there is nothing else.
    names = names if scenes or names == unlabelled else [name for name in names if name not in unlabelled]
    folder = record.make_folder(out)
    try:
        if unlabelled:
            note(f"No labels were found for {abridged(unlabelled)}, which will not be scored.")
        _run_scenes(plan, names, device, cache, pictures, record)
    except BaseException:
        with suppress(OSError):
            folder.rmdir()  # Only if nothing was written.
        raise
    compare_with_official(record, plan.protocol, plan.dataset.scene_names())
    record.save()
    return record


def _run_scenes(plan: Plan, names: list[str], device_name: str, cache: Cache, pictures: bool, record: Record) -> None:
    # torch takes seconds to import, which a mistyped name should not have to wait for.
    from bench.runs.devices import choose_device, describe

    assert record.folder
    folder, device = record.folder, choose_device(device_name)
    runner_type = resolve_name(_SUPERVISED if plan.entry.is_trained else _OPEN_VOCABULARY)
    runner = runner_type(plan, names, cache, device)
    record.environment = environment() | describe(device)
    if isinstance(plan.settings.method, ExternalConfig):
        record.caveats.append("Peak memory leaves out the command's own processes.")
    with _noting_failure(record, "training"):
        runner.begin(record, folder)
    if record.failed:
        return
    scores: dict[str, Score] = {}
    ceilings: dict[str, Ceilings] = {}
    for name in names:
        with _noting_failure(record, name):
            outcome = runner.run(name, folder, pictures)
            record.details[name] = outcome.details
            scores |= {name: outcome.score} if outcome.score else {}
            ceilings |= {name: outcome.ceilings} if outcome.ceilings else {}
    summarise(record, plan.protocol, scores)
    if ceilings and record.metrics:
        record.oracle_diagnosis, by_scene = diagnose(plan.protocol, scores, ceilings)
        for name, diagnosis in by_scene.items():
            record.details[name].oracle_diagnosis = diagnosis


@contextmanager
def _noting_failure(record: Record, name: str) -> Iterator[None]:
    assert record.folder
    try:
        with logging_to(record.folder / f"{safe_name(name)}.log"):
            yield
    except Exception as error:
        # With a scene done there is a record to lose, and the fault is this scene's, not the run's.
        if isinstance(error, InputError) and not record.details:
            raise
        record.failed[name] = f"{type(error).__name__}: {error}"
        (record.folder / f"{safe_name(name)}.error.txt").write_text(traceback.format_exc(), encoding="utf-8")
        note(f"{name}: failed with {record.failed[name]}")


def summarise(record: Record, protocol: Protocol, scores: Mapping[str, Score]) -> None:
    """Enter the scenes' scores in a record that has their details, with the totals."""
    for name, score in scores.items():
        record.scenes[name] = score.metrics
        record.details[name].groups, record.details[name].rows = score.groups, score.rows
        record.details[name].facts |= score.counts
    if scores and not record.failed:
        overall = protocol.overall(list(scores.values()))
        record.metrics, record.groups, record.rows = overall.metrics, overall.groups, overall.rows
    costs = [details.stages for details in (record.training, *record.details.values()) if details]
    stages = dict.fromkeys(stage for scene in costs for stage in scene)
    record.stages = {stage: total(scene[stage] for scene in costs if stage in scene) for stage in stages}
