"""A run's names and settings, resolved and checked against each other before any work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from bench.config import PRESETS, SCALES, Scale
from bench.datasets.dataset import Dataset, HasNormals, HasSegments
from bench.errors import InputError, abridged, look_up
from bench.methods.method import Method, ProposesInstances
from bench.methods.trained import TaskKind, TrainedMethod
from bench.protocols.protocol import Protocol
from bench.runs.catalog import DATASETS, METHODS
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.settings import preset_settings
from bench.runs.stages import Exam

AnyMethod = TypeVar("AnyMethod", bound=Method | TrainedMethod)

SCENES_KEPT = 10
"""So many scenes' inputs stay in memory between their check and their run. Those of a larger split are read again."""


@dataclass(frozen=True)
class Plan(Generic[AnyMethod]):
    method_name: str
    method: AnyMethod
    dataset_name: str
    data: Path | None
    dataset: Dataset
    protocol: Protocol
    scale: Scale
    settings: Any
    """`Settings`, or for a trained method `TrainedSettings`."""
    changed: list[str]
    """The keys that differ from the preset."""
    seed: int

    @cached_property
    def exam(self) -> Callable[[str], Exam]:
        return lru_cache(SCENES_KEPT)(partial(Exam, self.protocol, self.dataset))

    def open_split(self, split: str) -> Dataset:
        config = self.settings.data.changed({"split": split})
        return DATASETS[self.dataset_name].open(self.dataset_name, self.data, config)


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
    usual = dataset_entry.trained_protocol if method_entry.is_trained else dataset_entry.protocol
    rule = look_up("protocol", protocol or usual, RUN_PROTOCOLS)
    base = look_up("preset", preset, {name: name for name in PRESETS})
    level = look_up("scale", scale, {name: name for name in SCALES})
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed {seed} is out of range. Use a whole number from 0 up.")
    unchanged = preset_settings(base, method_entry, dataset_entry)
    settings = unchanged.changed(changes)
    changed = [key for key in changes if settings.flattened()[key] != unchanged.flattened()[key]]
    opened = dataset_entry.open(dataset, data, settings.data)
    if method_entry.is_trained and not isinstance(opened, HasNormals):
        raise InputError(f"'{method}' learns from labelled scans, which '{dataset}' lacks. Use a dataset of scans.")

    built = method_entry.build(settings.method)
    if not _can_answer(built, rule):
        usable = [n for n, p in RUN_PROTOCOLS.items() if _can_answer(built, p) and isinstance(opened, p.offered_by)]
        raise InputError(f"'{method}' cannot answer what '{rule.name}' asks. Use one of: {abridged(usable, 20)}.")
    scales = ["whole"] if method_entry.is_trained else built.scales
    if level not in scales:
        raise InputError(f"With these settings '{method}' has no {level} scale. Use one of: {abridged(scales)}.")
    require_truth(rule, dataset, opened)
    if not method_entry.is_trained:
        _require_priors(settings.priors, dataset, opened)
    return Plan(method, built, dataset, data, opened, rule, level, settings, changed, seed)


def task_kind(protocol: Protocol) -> TaskKind:
    return "instance" if protocol.needs is ProposesInstances else "semantic"


def _can_answer(method: Method | TrainedMethod, protocol: Protocol) -> bool:
    if isinstance(method, TrainedMethod):
        return issubclass(method.model_type(task_kind(protocol)), protocol.needs) and not protocol.reads_gaussians
    return issubclass(method.model_type, protocol.needs)


def _require_priors(priors: str, name: str, dataset: Dataset) -> None:
    if priors == "oracle" and not isinstance(dataset, HasSegments):
        raise InputError(f"Oracle priors need the truth of every view, which '{name}' lacks. Use 'synthetic'.")
    if priors == "langsplat" and not hasattr(dataset, "folder"):
        raise InputError(f"'{name}' has no language_features/ folders. Use --set priors=sam.")


def require_truth(protocol: Protocol, name: str, dataset: Dataset) -> None:
    if not isinstance(dataset, protocol.offered_by):
        usable = [other.name for other in RUN_PROTOCOLS.values() if isinstance(dataset, other.offered_by)]
        raise InputError(f"'{name}' lacks the truth that '{protocol.name}' needs. Use one of: {abridged(usable, 20)}.")


def chosen_scenes(dataset: Dataset, asked: Sequence[str] | str) -> list[str]:
    asked = [asked] if isinstance(asked, str) else asked
    known = {name: name for name in dataset.scene_names()}
    return list(dict.fromkeys(look_up("scene", name.rstrip("/"), known) for name in asked) or known)
