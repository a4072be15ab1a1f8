"""A run's names and settings, resolved and checked against each other before any work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from bench.config import PRESETS, SCALES, Scale
from bench.datasets.dataset import Dataset, HasNormals, HasSegments
from bench.datasets.lerf_ovs import LerfOvs
from bench.errors import InputError, abridged, look_up
from bench.methods.method import EmbedsGaussians, Method, ProposesInstances
from bench.methods.trained import TaskKind, TrainedMethod, reads_views
from bench.protocols.protocol import Protocol
from bench.runs.catalog import DATASETS, MethodEntry
from bench.runs.lookup import find_method, recorded_name, source_of
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.settings import preset_settings
from bench.runs.stages import Exam
from bench.scene.capture import Capture
from bench.splat.config import FIT_VERSION, SCAN_FIT_VERSION
from bench.store.digest import digest

SCENES_KEPT = 10
"""So many scenes' inputs stay in memory between their check and their run. Those of a larger split are read again."""


@dataclass(frozen=True)
class Plan[AnyMethod: Method | TrainedMethod]:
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
    preset: str
    entry: MethodEntry
    source: str
    """The hash of an outside method's files, which its cached results depend on. Empty for one of ours."""

    @cached_property
    def exam(self) -> Callable[[str], Exam]:
        return lru_cache(SCENES_KEPT)(partial(Exam, self.protocol, self.dataset))

    @property
    def geometry_version(self) -> int:
        return SCAN_FIT_VERSION if self.entry.is_trained else FIT_VERSION

    @property
    def masks_version(self) -> int:
        uses_sam = not self.entry.is_trained and self.settings.priors == "sam"
        return self.settings.masks.version if uses_sam else 1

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
    opened: Dataset | None = None,
) -> Plan:
    """`opened` takes the place of the scenes in `data`."""
    entry, dataset_entry = find_method(method, changes), look_up("dataset", dataset, DATASETS)
    usual = dataset_entry.trained_protocol if entry.is_trained else dataset_entry.protocol
    rule = look_up("protocol", protocol or usual, RUN_PROTOCOLS)
    base = look_up("preset", preset, {name: name for name in PRESETS})
    level = look_up("scale", scale, {name: name for name in SCALES})
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed {seed} is out of range. Use a whole number from 0 up.")
    unchanged = preset_settings(base, entry, dataset_entry)
    settings = unchanged.changed(changes)
    changed = [key for key in changes if settings.flattened()[key] != unchanged.flattened()[key]]
    source, opened = source_of(entry, settings.method), opened or dataset_entry.open(dataset, data, settings.data)
    if entry.is_trained and not isinstance(opened, HasNormals):
        raise InputError(f"'{method}' learns from labelled scans, which '{dataset}' lacks. Use a dataset of scans.")

    built = entry.build(settings.method)
    if not _can_answer(entry, built, rule):
        usable = abridged(_usable(entry, built, opened), 20)
        fix = f"Use one of: {usable}." if usable else f"It can answer no protocol of '{dataset}'."
        raise InputError(f"'{method}' cannot answer what '{rule.name}' asks. {fix}")
    if level not in (scales := _scales(entry, built)):
        raise InputError(f"With these settings '{method}' has no {level} scale. Use one of: {abridged(scales)}.")
    require_truth(rule, dataset, opened)
    name = recorded_name(method, settings.method)
    plan = Plan(name, built, dataset, data, opened, rule, level, settings, changed, seed, preset, entry, source)
    if not entry.is_trained:
        _require_priors(plan)
    return plan


def usable_protocols(method: str, dataset: str, changes: Mapping[str, Any]) -> list[tuple[str, Scale]]:
    """Each protocol and scale that the method supports on a generated dataset."""
    entry = find_method(method, changes)
    settings = preset_settings("default", entry, DATASETS[dataset]).changed(changes)
    built, opened = entry.build(settings.method), DATASETS[dataset].open(dataset, None, settings.data)
    return [(protocol, scale) for protocol in _usable(entry, built, opened) for scale in _scales(entry, built)]


def seen_of(method: TrainedMethod, capture: Capture) -> str:
    """A hash of what the method reads of a scan."""
    return capture.fingerprint() if method.geometry or reads_views(method) else digest(capture.points)


def task_kind(protocol: Protocol) -> TaskKind:
    return "instance" if protocol.needs is ProposesInstances else "semantic"


def _usable(entry: MethodEntry, method: Any, dataset: Dataset) -> list[str]:
    offered = (protocol for protocol in RUN_PROTOCOLS.values() if isinstance(dataset, protocol.offered_by))
    return [protocol.name for protocol in offered if _can_answer(entry, method, protocol)]


def _scales(entry: MethodEntry, method: Any) -> Sequence[Scale]:
    return ["whole"] if entry.is_trained else method.scales


def _can_answer(entry: MethodEntry, method: Any, protocol: Protocol) -> bool:
    if entry.is_trained:
        return issubclass(method.model_type(task_kind(protocol)), protocol.needs) and not protocol.reads_gaussians
    return issubclass(method.model_type, protocol.needs)


def _require_priors(plan: Plan) -> None:
    priors, name = plan.settings.priors, plan.dataset_name
    if priors == "oracle" and not isinstance(plan.dataset, HasSegments):
        raise InputError(f"Oracle priors need the truth of every view, which '{name}' lacks. Use 'synthetic'.")
    if priors == "langsplat" and not isinstance(plan.dataset, LerfOvs):
        raise InputError(f"'{name}' has no language_features/ folders. Use --set priors=sam.")
    if priors == "none" and (not plan.source or issubclass(EmbedsGaussians, plan.protocol.needs)):
        needy = plan.protocol.name if plan.source else plan.method_name
        raise InputError(f"'{needy}' needs the run's text-image model. Leave out priors=none.")


def require_truth(protocol: Protocol, name: str, dataset: Dataset) -> None:
    if not isinstance(dataset, protocol.offered_by):
        usable = [other.name for other in RUN_PROTOCOLS.values() if isinstance(dataset, other.offered_by)]
        raise InputError(f"'{name}' lacks the truth that '{protocol.name}' needs. Use one of: {abridged(usable, 20)}.")


def chosen_scenes(dataset: Dataset, asked: Sequence[str] | str) -> list[str]:
    asked = [asked] if isinstance(asked, str) else asked
    known = {name: name for name in dataset.scene_names()}
    return list(dict.fromkeys(look_up("scene", name.rstrip("/"), known) for name in asked) or known)
