"""The runs that studies need, checked before any work, and which of them are on record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench.errors import InputError, look_up
from bench.methods.method import UsesModels
from bench.methods.trained import reads_views
from bench.priors.weights import locate
from bench.runs.plan import Plan, chosen_scenes, make_plan, seen_of, task_kind
from bench.runs.record import Record
from bench.store.digest import digest
from bench.store.files import user_path
from bench.studies.arms import Arm, Conditions, arms_of, cell_name, require_known
from bench.studies.library import Library
from bench.studies.study import Place, Study

_FILE_SETTINGS = ("geometry.ply", "method.checkpoint")


@dataclass(frozen=True)
class Job:
    arm: Arm
    seed: int
    data: Path | None
    scenes: tuple[str, ...]
    """Those that have labels."""
    name: str = field(compare=False)
    """Of the first cell that needs it."""

    def plan(self) -> Plan:
        return _plan(self.arm, self.data, self.seed)


class Schedule:
    def __init__(self, library: Library, data: Path | None, scenes: Sequence[str] | str) -> None:
        self._library, self._data, self._scenes = library, data, scenes
        self._plans: dict[Arm, Plan] = {}
        self._fingerprints: dict[tuple, Any] = {}
        self.jobs: dict[Job, Record | None] = {}
        """With the record that answers each."""
        self.cells: dict[tuple[str, Place], list[Job]] = {}
        """By the study's name."""

    def add(self, studies: Sequence[tuple[Study, Conditions]], seeds: int | None, only: Sequence[str]) -> None:
        names = dict.fromkeys(name for study, _ in studies for name in (*study.rows, *study.columns))
        for name in only:
            look_up("row or column", name, names)
        arms = [arms_of(study, conditions) for study, conditions in studies]
        require_known(studies[0][1].settings, [arm for own in arms for arm in own.values()])
        for (study, _), own in zip(studies, arms, strict=True):
            rows, columns = (set(names) & set(only) or set(names) for names in (study.rows, study.columns))
            for place in (place for place in own if place[0] in rows and place[1] in columns):
                name = cell_name(study, place)
                try:
                    self.cells[study.name, place] = self._jobs(own[place], seeds or study.seeds, name)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from None
        if not self.cells:
            raise InputError("--only leaves no cell that is a run. Name other rows or columns.")

    def batches(self) -> list[list[Job]]:
        """What is left to do, longest first. The jobs of a batch share one fit or one training."""
        batches: dict[tuple, list[Job]] = {}
        for job in (job for job, record in self.jobs.items() if record is None):
            arm = job.arm
            task = arm.is_trained and task_kind(self._plans[arm].protocol)
            batches.setdefault((arm.method, arm.dataset, arm.changes, task, job.seed), []).append(job)
        # Arms of one seed may share a first stage. With the seeds interleaved, few start together and wait for it.
        return sorted(batches.values(), key=self._length, reverse=True)

    def _length(self, batch: list[Job]) -> tuple[bool, int, int]:
        settings = self._plans[batch[0].arm].settings.method.flattened()
        steps = [value for key, value in settings.items() if key.endswith(("steps", "epochs"))]
        return batch[0].arm.is_trained, sum(count for count in steps if isinstance(count, int)), len(batch)

    def _jobs(self, arm: Arm, seeds: int, name: str) -> list[Job]:
        plan = self._plans[arm] = self._plans.get(arm) or _plan(arm, self._data, 0)
        truths = self._once(plan, ("truth", arm.protocol), lambda: _truths(plan, self._scenes))
        captures = self._once(plan, ("capture", arm.is_trained, *truths), lambda: _captures(plan, truths))
        expected = {scene: {"capture": captures[scene], "truth": truths[scene]} for scene in truths}
        answers = {record.seed: record for record in self._library.of(arm) if self._answers(record, plan, expected)}
        jobs = [Job(arm, seed, self._data, tuple(truths), name) for seed in range(seeds)]
        for job in jobs:
            self.jobs.setdefault(job, answers.get(job.seed))
        return jobs

    def _answers(self, record: Record, plan: Plan, expected: Mapping[str, Mapping[str, str]]) -> bool:
        # A record has no hash of these files. The stage cache has, so running again costs little.
        if any(map(record.config.get, _FILE_SETTINGS)) or record.config.get("priors") == "langsplat":
            return False
        code = record.method_version, record.geometry_version, record.masks_version, record.models.get("method", "")
        has_this_code = code == (plan.method.version, plan.geometry_version, plan.masks_version, plan.source)
        if record.failed or not has_this_code or set(record.scenes) != set(expected):
            return False
        if not all(own.items() <= record.details[scene].fingerprints.items() for scene, own in expected.items()):
            return False
        if not self._has_these_models(record, plan):
            return False
        if record.training is None or not len(plan.method.scans_used(1)):
            return True
        split: Any = plan.open_split("train")
        names = split.scene_names()
        used = [names[index] for index in plan.method.scans_used(len(names))]
        truth = self._once(plan, ("train", *used), lambda: digest({n: digest(split.point_truth(n)) for n in used}))
        what = ("seen", plan.method.geometry is None, reads_views(plan.method), *used)
        seen = self._once(plan, what, lambda: digest({n: seen_of(plan.method, split.capture(n)) for n in used}))
        stated = record.training.fingerprints
        return stated["truth"] == truth and stated.get("capture", seen) == seen

    def _has_these_models(self, record: Record, plan: Plan) -> bool:
        """Of those given by path. To look for the others might download them."""
        names = dict(plan.method.models()) if isinstance(plan.method, UsesModels) else {}
        names |= {role: record.config[f"{role}.model"] for role in ("masks", "embeddings") if role in record.models}
        return all(
            self._once(plan, ("model", name), partial(locate, name)).fingerprint == record.models.get(role)
            for role, name in names.items()
            if user_path(name).exists()
        )

    def _once(self, plan: Plan, what: tuple, compute: Callable[[], Any]) -> Any:
        """Hashing the data is slow, and most cells share theirs."""
        if (key := (plan.dataset_name, plan.settings.data, what)) not in self._fingerprints:
            self._fingerprints[key] = compute()
        return self._fingerprints[key]


def _plan(arm: Arm, data: Path | None, seed: int) -> Plan:
    return make_plan(arm.method, arm.dataset, data, arm.protocol, arm.preset, arm.scale, arm.settings, seed)


def _truths(plan: Plan, scenes: Sequence[str] | str) -> dict[str, str]:
    exams = map(plan.exam, chosen_scenes(plan.dataset, scenes))
    if truths := {exam.scene: exam.fingerprint for exam in exams if exam.truth is not None}:
        return truths
    raise InputError(f"No scene has the labels that '{plan.protocol.name}' needs. Choose others, or add labels.")


def _captures(plan: Plan, scenes: Mapping[str, str]) -> dict[str, str]:
    captures = map(plan.dataset.capture, scenes)
    as_run = (capture if plan.entry.is_trained else capture.normalised() for capture in captures)
    return {name: capture.fingerprint() for name, capture in zip(scenes, as_run, strict=True)}
