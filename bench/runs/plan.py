"""A run's names and settings, resolved and checked against each other before any work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.config import PRESETS, SCALES, Scale
from bench.datasets.dataset import Dataset, HasSegments
from bench.datasets.lerf_ovs import LerfOvs
from bench.errors import InputError, abridged, look_up
from bench.methods.method import Method
from bench.protocols.protocol import Protocol
from bench.protocols.registry import PROTOCOLS
from bench.runs.catalog import DATASETS, METHODS
from bench.runs.settings import Settings, preset_settings


@dataclass(frozen=True)
class Plan:
    method_name: str
    method: Method
    dataset: Dataset
    protocol: Protocol
    scale: Scale
    settings: Settings
    seed: int


def make_plan(
    method: str,
    dataset: str,
    data: Path | None,
    protocol: str | None,
    preset: str,
    scale: str,
    changes: Mapping[str, Any],
    seed: int,
) -> Plan:
    method_entry, dataset_entry = look_up("method", method, METHODS), look_up("dataset", dataset, DATASETS)
    rule = look_up("protocol", protocol or dataset_entry.protocol, PROTOCOLS)
    base = look_up("preset", preset, {name: name for name in PRESETS})
    level = look_up("scale", scale, {name: name for name in SCALES})
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed {seed} is out of range. Use a whole number from 0 up.")
    settings = preset_settings(base, method_entry.config(base), dataset_entry.config()).changed(changes)

    built = method_entry.build(settings.method)
    if not issubclass(built.model_type, rule.needs):
        usable = [name for name, other in PROTOCOLS.items() if issubclass(built.model_type, other.needs)]
        raise InputError(f"'{method}' cannot answer what '{rule.name}' asks. Use one of: {abridged(usable, 20)}.")
    if level not in built.scales:
        raise InputError(f"With these settings '{method}' has no {level} scale. Use one of: {abridged(built.scales)}.")

    opened = dataset_entry.open(dataset, data, settings.data)
    require_truth(rule, dataset, opened)
    if settings.priors == "oracle" and not isinstance(opened, HasSegments):
        raise InputError(f"Oracle priors need the truth of every view, which '{dataset}' lacks. Use 'synthetic'.")
    if settings.priors == "langsplat" and not isinstance(opened, LerfOvs):
        raise InputError(f"'{dataset}' has no language_features/ folders. Use --set priors=sam.")
    return Plan(method, built, opened, rule, level, settings, seed)


def require_truth(protocol: Protocol, name: str, dataset: Dataset) -> None:
    if not isinstance(dataset, protocol.offered_by):
        usable = [other.name for other in PROTOCOLS.values() if isinstance(dataset, other.offered_by)]
        raise InputError(f"'{name}' lacks the truth that '{protocol.name}' needs. Use one of: {abridged(usable, 20)}.")


def chosen_scenes(dataset: Dataset, asked: Sequence[str]) -> list[str]:
    known = {name: name for name in dataset.scene_names()}
    return list(dict.fromkeys(look_up("scene", name, known) for name in asked) or known)
