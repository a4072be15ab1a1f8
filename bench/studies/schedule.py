"""The runs that studies need, checked before any work, and which of them are on record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.errors import InputError, look_up
from bench.runs.plan import Plan, chosen_scenes, make_plan, task_kind
from bench.runs.record import Record
from bench.store.digest import digest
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
        arm = self.arm
        return make_plan(
            arm.method, arm.dataset, self.data, arm.protocol, arm.preset, arm.scale, arm.settings, self.seed
        )


class Schedule:
    def __init__(self, library: Library, data: Path | None, scenes: Sequence[str] | str) -> None:
        self._library, self._data, self._scenes = library, data, scenes
        self._plans: dict[Arm, Plan] = {}
        self._fingerprints: dict[tuple, Any] = {}
        self.jobs: dict[Job, Record | None] = {}
        """With the record that already answers each."""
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
                try:
                    jobs = [
                        self._job(own[place], seed, cell_name(study, place)) for seed in range(seeds or study.seeds)
                    ]
                except InputError as error:
                    raise InputError(f"{cell_name(study, place)}: {error}") from None
                self.cells[study.name, place] = jobs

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
        steps = sum(
            value for key, value in settings.items() if key.endswith(("steps", "epochs")) and isinstance(value, int)
        )
        return batch[0].arm.is_trained, steps, len(batch)

    def _job(self, arm: Arm, seed: int, name: str) -> Job:
        if arm not in self._plans:
            self._plans[arm] = Job(arm, seed, self._data, (), name).plan()
        plan = self._plans[arm]
        truths = self._remembered((plan.protocol.name, plan.settings.data), lambda: _truths(plan, self._scenes))
        is_trained = arm.is_trained
        captures = self._remembered(
            (is_trained, plan.settings.data, *truths), lambda: _captures(plan, truths, is_trained)
        )
        job = Job(arm, seed, self._data, tuple(truths), name)
        expected = {scene: {"capture": captures[scene], "truth": truths[scene]} for scene in truths}
        found = [r for r in self._library.of(arm) if r.seed == seed and self._answers(r, plan, expected)]
        self.jobs.setdefault(job, found[-1] if found else None)
        return job

    def _answers(self, record: Record, plan: Plan, expected: Mapping[str, Mapping[str, str]]) -> bool:
        # A record has no hash of the files that settings name. The stage cache has, so running again costs little.
        if any(map(record.config.get, _FILE_SETTINGS)) or record.config.get("priors") == "langsplat":
            return False
        if record.models.get("method", "") != plan.source:
            return False
        if record.failed or record.method_version != plan.method.version or set(record.scenes) != set(expected):
            return False
        if not all(own.items() <= record.details[scene].fingerprints.items() for scene, own in expected.items()):
            return False
        if record.training is None or not len(plan.method.scans_used(1)):
            return True
        return record.training.fingerprints["truth"] == self._training_truth(plan)

    def _training_truth(self, plan: Plan) -> str:
        split = plan.open_split("train")
        names = split.scene_names()
        used = [names[index] for index in plan.method.scans_used(len(names))]
        truth: Any = split
        return self._remembered(
            ("train", plan.settings.data, *used), lambda: digest({n: digest(truth.point_truth(n)) for n in used})
        )

    def _remembered(self, key: tuple, compute: Any) -> Any:
        if key not in self._fingerprints:
            self._fingerprints[key] = compute()
        return self._fingerprints[key]


def _truths(plan: Plan, scenes: Sequence[str] | str) -> dict[str, str]:
    exams = map(plan.exam, chosen_scenes(plan.dataset, scenes))
    if truths := {exam.scene: exam.fingerprint for exam in exams if exam.truth is not None}:
        return truths
    raise InputError(f"No scene has the labels that '{plan.protocol.name}' needs. Choose others, or add labels.")


def _captures(plan: Plan, scenes: Mapping[str, str], is_trained: bool) -> dict[str, str]:
    captures = map(plan.dataset.capture, scenes)
    return {name: (c if is_trained else c.normalised()).fingerprint() for name, c in zip(scenes, captures, strict=True)}
