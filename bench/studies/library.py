"""Finding a study's records among many. Nothing is run, and no data is read."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from bench.errors import InputError
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import Record
from bench.studies.arms import Arm, Conditions, arms_of, changes_in, require_known
from bench.studies.identity import agreeing, origins, own_files, scenes_of
from bench.studies.results import BySeed, Results
from bench.studies.study import Place, Study


class Library:
    """Those of a protocol's older version are left out, and those of a method's when a newer one is on record."""

    def __init__(self, records: Sequence[Record]) -> None:
        """`records` are oldest first."""
        runs = [r for r in records if r.preset and (r.scenes or r.failed) and _has_current_protocol(r)]
        newest = {run.method: run.method_version for run in sorted(runs, key=lambda run: run.method_version or 0)}
        self.records = [run for run in runs if run.method_version == newest[run.method]]
        self._shelves: dict[tuple, dict[str, list[Record]]] = {}

    def of(self, arm: Arm) -> list[Record]:
        """Where an outside method's code or a checkpoint has changed, only those of the latest."""
        found = self._shelf(arm).get(arm.changes, [])
        latest = next((own_files(record) for record in reversed(found) if not record.failed), None)
        return [record for record in found if record.failed or own_files(record) == latest]

    def results(self, study: Study, conditions: Conditions, seeds: int | None = None) -> list[Results]:
        """One for each set of scenes that has a record. `seeds` keeps those below it."""
        arms = arms_of(study, conditions)
        found = {id(r): r for arm in arms.values() for r in self.of(arm) if seeds is None or (r.seed or 0) < seeds}
        # Failed runs say least about their data, so they come last and join the groups that the others have founded.
        ordered = sorted(found.values(), key=lambda record: (not record.failed, record.created), reverse=True)
        groups = sorted(agreeing(ordered, study.is_timed), key=lambda group: scenes_of(group[0]))
        return [Results(study, conditions, arms, self._cells(arms, group), group) for group in groups]

    def discover(
        self, study: Study, settings: Mapping[str, Any] | None = None, seeds: int | None = None
    ) -> tuple[list[Results], list[Results]]:
        """The study on every dataset and preset, with any `settings` unless given: what to show, and lesser variants.

        An arm of one study is also a lone cell of many others, under a changed setting. Such a variant is lesser:
        on the same scenes, fewer changes fill as many cells. So is one whose records another variant has, with more.
        """
        found: list[Results] = []
        for dataset, preset in sorted({(record.dataset, record.preset or "") for record in self.records}):
            with suppress(InputError):  # The study, or the settings, do not fit this dataset.
                asked = Conditions(dataset, preset, settings or {})
                require_known(asked.settings, list(arms_of(study, asked).values()))
                variants = [asked] if settings else self._variants(study, asked)
                found += [one for conditions in variants for one in self.results(study, conditions, seeds)]
        lesser = [one for one in found if any(_outdoes(other, one) for other in found)]
        return [one for one in found if one not in lesser], lesser

    def _shelf(self, arm: Arm) -> dict[str, list[Record]]:
        """By their changes, the records that differ from `arm` in nothing else."""
        names = arm.name, arm.dataset, arm.protocol, arm.scale, arm.preset
        if (key := (*names, arm.method, arm.is_trained)) not in self._shelves:
            shelf = self._shelves[key] = defaultdict(list)
            for r in self.records:
                if (r.method, r.dataset, r.protocol, r.scale, r.preset) == names:
                    shelf[changes_in(r.config, arm.defaults)].append(r)
        return self._shelves[key]

    def _cells(self, arms: Mapping[Place, Arm], group: list[Record]) -> dict[Place, BySeed]:
        """Of a run's repeats: one that ended, with the Gaussians and priors that most runs had, and the latest."""
        shared = {id(record): origins(record).items() for record in group}
        members = {arm: [record for record in self.of(arm) if id(record) in shared] for arm in arms.values()}
        used = {(origin, arm, r.seed) for arm, records in members.items() for r in records for origin in shared[id(r)]}
        uses = Counter(origin for origin, _, _ in used)

        def merit(record: Record) -> tuple:
            return not record.failed, sum(uses[origin] for origin in shared[id(record)])

        best = {arm: {r.seed or 0: r for r in sorted(records, key=merit)} for arm, records in members.items()}
        return {place: dict(sorted(best[arm].items())) for place, arm in arms.items()}

    def _variants(self, study: Study, plain: Conditions) -> list[Conditions]:
        declared = set(arms_of(study, plain).values())

        def filled(settings: dict[str, Any]) -> int:
            """0 if the settings make two cells one, undo one of the study's own, or if every cell overrides one."""
            if settings.keys() & study.set.keys():
                return 0
            try:
                arms = set(arms_of(study, replace(plain, settings=settings)).values())
            except InputError:
                return 0
            is_sound = len(arms) == len(declared) and all(_shows(key, arms, declared) for key in settings)
            return is_sound * sum(bool(self.of(arm)) for arm in arms)

        texts = {_extra(json.loads(changes), arm) for arm in declared for changes in self._shelf(arm)}
        extras = list(filter(filled, map(json.loads, sorted(texts, key=lambda text: (len(text), text)))))
        # A record shows only those of the user's settings that its own method has.
        merged: dict[str, dict[str, Any]] = {}
        for extra in extras:
            shared = str({key: value for key, value in extra.items() if not key.startswith("method.")})
            merged[shared] = max(merged.setdefault(shared, extra), extra | merged[shared], key=filled)
        extras += [extra for extra in merged.values() if extra not in extras]
        return [replace(plain, settings=extra) for extra in extras]


def _has_current_protocol(record: Record) -> bool:
    return record.protocol in RUN_PROTOCOLS and RUN_PROTOCOLS[record.protocol].version == record.protocol_version


def _extra(wanted: Mapping[str, Any], arm: Arm) -> str:
    """The settings that give `arm` the `wanted` changes."""
    now = {**arm.defaults, **arm.settings}
    values = {key: wanted.get(key, arm.defaults.get(key)) for key in {*wanted, *arm.settings}}
    return json.dumps({key: value for key, value in values.items() if value != now.get(key)}, sort_keys=True)


def _shows(key: str, arms: set[Arm], declared: set[Arm]) -> bool:
    return {str(arm.settings.get(key)) for arm in arms} != {str(arm.settings.get(key)) for arm in declared}


def _outdoes(one: Results, other: Results) -> bool:
    ours, theirs = one.conditions, other.conditions
    if (ours.dataset, ours.preset, one.scenes) != (theirs.dataset, theirs.preset, other.scenes):
        return False
    is_plainer = len(ours.settings) < len(theirs.settings) and ours.settings.items() <= theirs.settings.items()
    is_as_full = sum(map(bool, one.cells.values())) >= sum(map(bool, other.cells.values()))
    return (is_plainer and is_as_full) or set(map(id, other.records)) < set(map(id, one.records))
