"""The run that each cell of a study stands for, with every setting resolved."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from bench.config import PRESETS
from bench.errors import InputError, look_up, unknown_name
from bench.runs.catalog import DATASETS, MethodEntry
from bench.runs.lookup import find_method, recorded_name
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import RETIRED_SETTINGS
from bench.runs.settings import preset_settings
from bench.studies.study import Place, Study

_ABSENT = object()


@dataclass(frozen=True)
class Conditions:
    """What the person who runs a study chooses, besides the scenes."""

    dataset: str
    preset: str = "default"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Each holds for the cells whose method has it, unless their row or column sets it."""


@dataclass(frozen=True)
class Arm:
    """A run, but for its seed and scenes. Equal arms compute the same."""

    method: str
    name: str
    """The method's in records."""
    dataset: str
    protocol: str
    scale: str
    preset: str
    changes: str
    """The settings that differ from the preset, as JSON."""
    defaults: Mapping[str, Any] = field(compare=False, repr=False)
    is_trained: bool
    is_reimplementation: bool

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.changes)

    @property
    def is_oracle(self) -> bool:
        return RUN_PROTOCOLS[self.protocol].is_oracle or self.settings.get("priors") == "oracle"


def arms_of(study: Study, conditions: Conditions) -> dict[Place, Arm]:
    look_up("dataset", conditions.dataset, DATASETS)
    look_up("preset", conditions.preset, dict.fromkeys(PRESETS))
    arms = {}
    for place in study.places:
        try:
            arms[place] = _arm(study, conditions, place)
        except InputError as error:
            raise InputError(f"{cell_name(study, place)}: {error}") from None
    for column in study.columns:
        rows: dict[Arm, str] = {}
        for row in (row for row in study.rows if (row, column) in arms):
            if (twin := rows.setdefault(arms[row, column], row)) != row:
                raise InputError(f"In {study.name}, '{twin}' and '{row}' are the same run. Let them differ.")
    return arms


def require_known(settings: Mapping[str, Any], arms: list[Arm]) -> None:
    known = dict.fromkeys(key for arm in arms for key in arm.defaults)
    for key in settings:
        if key not in known:
            raise unknown_name("setting", key, known)


def cell_name(study: Study, place: Place) -> str:
    return ", ".join(filter(None, (study.name, *place)))


def changes_in(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """A setting that is newer than `config` is taken to have had its default."""
    defaults = {**RETIRED_SETTINGS, **defaults}
    return json.dumps({k: v for k, v in _as_saved(config).items() if v != defaults.get(k, _ABSENT)}, sort_keys=True)


def _arm(study: Study, conditions: Conditions, place: Place) -> Arm:
    dataset, preset = conditions.dataset, conditions.preset
    row, column = study.rows[place[0]], study.columns[place[1]]
    base, own = [*study.layers(dataset, preset)], [*row.layers(dataset, preset), *column.layers(dataset, preset)]

    def last(name: str) -> str | None:
        return next((value for layer in reversed(base + own) if (value := getattr(layer, name))), None)

    if not (method := last("method")):
        raise InputError('It has no method. Add one, as in: method = "treegs"')
    first, final = ({key: value for layer in part for key, value in layer.set.items()} for part in (base, own))
    known = _preset(method, dataset, preset, _text(first | final))[2]
    chosen = {key: value for key, value in conditions.settings.items() if key in known}
    return _resolved(method, dataset, last("protocol"), last("scale") or "whole", preset, _text(first | chosen | final))


@cache
def _preset(method: str, dataset: str, preset: Any, changes: str) -> tuple[MethodEntry, Any, dict[str, Any]]:
    entry = find_method(method, json.loads(changes))
    settings = preset_settings(preset, entry, DATASETS[dataset])
    return entry, settings, _as_saved(settings.flattened())


@cache
def _resolved(method: str, dataset: str, protocol: str | None, scale: str, preset: str, changes: str) -> Arm:
    entry, unchanged, defaults = _preset(method, dataset, preset, changes)
    protocol = protocol or (DATASETS[dataset].trained_protocol if entry.is_trained else DATASETS[dataset].protocol)
    look_up("protocol", protocol, RUN_PROTOCOLS)
    settings = unchanged.changed(json.loads(changes))
    names = method, recorded_name(method, settings.method), dataset, protocol, scale, preset
    return Arm(*names, changes_in(settings.flattened(), defaults), defaults, entry.is_trained, entry.reimplementation)


def _text(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True, default=str)


def _as_saved(config: Mapping[str, Any]) -> dict[str, Any]:
    """With lists for tuples."""
    return json.loads(json.dumps(config))
