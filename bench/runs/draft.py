"""A run's record while its scenes come in, in any order and from any process."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.datasets.one_capture import OneCapture
from bench.errors import InputError, abridged
from bench.methods.external.config import ExternalConfig
from bench.oracles.diagnosis import diagnose
from bench.progress import note
from bench.protocols.protocol import Protocol, Score
from bench.runs.failure import Failure
from bench.runs.official import compare_with_official
from bench.runs.plan import Plan, chosen_scenes
from bench.runs.record import Record, software
from bench.runs.runner import TRAINING, Training
from bench.runs.stages import Outcome
from bench.store.cost import total
from bench.store.files import safe_name


class Draft:
    """Making one makes the run's folder. It does not keep the plan, whose labels can be large."""

    def __init__(self, plan: Plan, scenes: Sequence[str] | str, out: Path) -> None:
        names = chosen_scenes(plan.dataset, scenes)
        unlabelled = [name for name in names if plan.exam(name).truth is None]
        self._protocol, self._all_names = plan.protocol, plan.dataset.scene_names()
        self.record = Record(
            method=plan.method_name,
            dataset=plan.dataset_name,
            protocol=plan.protocol.name,
            scale=plan.scale,
            unlabelled=unlabelled,
            left_out=[name for name in self._all_names if name not in names],
            oracle=plan.protocol.is_oracle or plan.settings.flattened().get("priors") == "oracle",
            reimplementation=plan.entry.reimplementation,
            preset=plan.preset,
            seed=plan.seed,
            protocol_version=plan.protocol.version,
            method_version=plan.method.version,
            geometry_version=plan.geometry_version,
            masks_version=plan.masks_version,
            config=plan.settings.flattened(),
            changed=plan.changed,
            models={"method": plan.source} if plan.source else {},
            environment=software(),
        )
        if isinstance(plan.settings.method, ExternalConfig):
            self.record.caveats.append("Peak memory leaves out the command's own processes.")
        # A scene without labels adds nothing to a score, so it runs only if it is named or there is nothing else.
        self.names = names if scenes or names == unlabelled else [name for name in names if name not in unlabelled]
        self.folder = self.record.make_folder(out)
        self.outcomes: dict[str, Outcome] = {}
        self.failures: dict[str, Failure] = {}
        if unlabelled and not isinstance(plan.dataset, OneCapture):
            note(f"No labels were found for {abridged(unlabelled)}, which will not be scored.")

    def add(self, name: str, result: Outcome | Training | Failure) -> None:
        if isinstance(result, Outcome):
            self.outcomes[name] = result
        elif isinstance(result, Training):
            self.record.training = result.details
            self.record.models |= result.models
        elif name not in self.failures:
            self.failures[name] = result
            note(f"{name}: failed with {result}")
            result.save(self._error_file(name))

    def finish(self, hardware: Mapping[str, Any]) -> Record:
        self._refuse_shared_fault()
        record, outcomes = self.record, {name: self.outcomes[name] for name in self.names if name in self.outcomes}
        record.environment |= hardware
        record.failed = {name: str(self.failures[name]) for name in (TRAINING, *self.names) if name in self.failures}
        record.details = {name: outcome.details for name, outcome in outcomes.items()}
        scores = {name: outcome.score for name, outcome in outcomes.items() if outcome.score}
        ceilings = {name: outcome.ceilings for name, outcome in outcomes.items() if outcome.ceilings}
        summarise(record, self._protocol, scores)
        if ceilings and record.metrics:
            record.oracle_diagnosis, by_scene = diagnose(self._protocol, scores, ceilings)
            for name, diagnosis in by_scene.items():
                record.details[name].oracle_diagnosis = diagnosis
        compare_with_official(record, self._protocol, self._all_names)
        record.save()
        return record

    def close(self) -> None:
        """Remove the folder if nothing was written to it."""
        with suppress(OSError):
            self.folder.rmdir()

    def _refuse_shared_fault(self) -> None:
        """Bad input that stops every scene alike, such as a damaged model, is the run's fault and no scene's."""
        faults = {(failure.is_bad_input, failure.message) for failure in self.failures.values()}
        if self.outcomes or len(faults) != 1:
            return
        is_bad_input, message = faults.pop()
        if is_bad_input:
            for name in self.failures:
                self._error_file(name).unlink(missing_ok=True)
            raise InputError(message)

    def _error_file(self, name: str) -> Path:
        return self.folder / f"{safe_name(name)}.error.txt"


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
