"""What the submitter knows of a run whose tasks are out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.runs.draft import Draft
from bench.runs.failure import Failure
from bench.runs.plan import Plan
from bench.runs.record import Record
from bench.runs.request import Request
from bench.runs.runner import TRAINING, Need, Training
from bench.runs.spread.tasks import Run, Task, version_of
from bench.runs.stages import Outcome
from bench.store.cache import Entry
from bench.store.cost import Cost
from bench.store.digest import digest

_ROUNDING = ("device", "instructions", "threads", "prior_precision")


class Underway:
    def __init__(self, request: Request, plan: Plan, draft: Draft, needs: Sequence[Need]) -> None:
        self.run = Run(request, draft.names, draft.folder, version_of(plan))
        self.draft, self.needs, self.is_trained = draft, needs, plan.entry.is_trained
        shaping = (plan.method.training_key, plan.source, plan.settings.data) if self.is_trained else None
        self.training_key = digest(request.method, request.dataset, shaping, plan.seed)
        self.fit_key = digest(request.method, request.dataset, plan.settings, plan.seed)
        """Runs with the same key share that work, and differ only in how they are evaluated."""
        self.machines: list[Mapping[str, Any]] = []
        """Of the jobs that worked for it."""
        self.renewed: set[str] = set()
        """The scenes, and TRAINING, that rest on something just computed, so that the cache cannot have them."""
        self._computed: dict[str, set[str]] = defaultdict(set)
        self._weights: Entry | None = None

    def training_tasks(self) -> list[Task]:
        return [Task(self.run, TRAINING, is_training=True)] * (self.is_trained and TRAINING not in self.draft.failures)

    def scene_tasks(self) -> list[Task]:
        return [Task(self.run, name, weights=self._weights) for name in self._left()]

    @property
    def is_done(self) -> bool:
        return not self._left()

    def add_need(self, need: Need, result: Mapping[str, Cost] | Failure, is_own: bool) -> None:
        """Of the runs that share a need, the first counts as having computed it, as it would in a serial study."""
        if isinstance(result, Failure):
            is_unnamed = need.is_for_training and need.scene not in result.message
            self.draft.add(need.needed_by, replace(result, message=f"{need.scene}: " * is_unnamed + result.message))
        elif computed := {stage for stage, cost in result.items() if not cost.cached}:
            self.renewed.add(need.needed_by)
            self._computed[need.needed_by] |= computed if is_own else set()

    def add(self, name: str, result: Outcome | Training | Failure) -> None:
        if not isinstance(result, Failure):
            # The job found these in the cache, but it was this run that put them there.
            stages = result.details.stages
            stages |= {stage: replace(stages[stage], cached=False) for stage in self._computed[name]}
        if isinstance(result, Training):
            self._weights = result.weights
            self.renewed |= set() if result.weights.cost.cached else set(self.run.names)
        self.draft.add(name, result)

    def finish(self, machine: Mapping[str, Any], jobs: int | str) -> Record:
        """`machine` stands in if the cache had everything."""
        machines = self.machines or [machine]
        seen = {key: sorted({own[key] for own in machines}) for key in machines[0]}
        if differing := [key for key in _ROUNDING if len(seen.get(key, ())) > 1]:
            self.draft.record.caveats.append(f"The jobs' machines differed in: {', '.join(differing)}.")
        hardware = {key: " / ".join(map(str, values)) if values[1:] else values[0] for key, values in seen.items()}
        return self.draft.finish(hardware | {"jobs": jobs})

    def _left(self) -> list[str]:
        draft = self.draft
        if self.is_trained and TRAINING in draft.failures:
            return []
        return [name for name in draft.names if name not in draft.outcomes and name not in draft.failures]
