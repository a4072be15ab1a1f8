"""Opening whatever a user has: a posed capture, plain photographs or a finished run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from bench.datasets.one_capture import OneCapture
from bench.errors import InputError, abridged, look_up
from bench.methods.method import AnswersInAdvance
from bench.progress import note, showing_progress
from bench.runs.catalog import METHODS
from bench.runs.devices import choose_device
from bench.runs.plan import make_plan
from bench.runs.record import Record
from bench.runs.saved import SavedScene
from bench.runs.selecting import DEFAULT_METHOD
from bench.runs.selecting.fitting import SPLAT_SETTING, Fitting
from bench.runs.selecting.origin import Origin, find_origin
from bench.scene.capture import Capture
from bench.scene.read import read_capture
from bench.store.cache import Cache
from bench.store.files import make_folder, user_path


@dataclass(frozen=True)
class FinishedRun:
    origin: Origin
    scene: SavedScene

    def inputs(self) -> list[Path]:
        imported = self.scene.record.config.get(SPLAT_SETTING)
        return [user_path(imported.replace("{scene}", self.scene.name))] if imported else []

    def open(self) -> SavedScene:
        return self.scene


def open_scene(
    source: Path | str,
    *,
    scene: str | None = None,
    splat: Path | str | None = None,
    method: str = DEFAULT_METHOD,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    out: Path | str | None = None,
    progress: bool = False,
) -> SavedScene:
    """A posed capture or a folder of photographs, fitted with `method`; or a `scene` of a finished run.

    It needs no labels, and writes only to the cache unless `out` is given, where it makes a run's folder.
    """
    with showing_progress(progress):
        opening = plan_opening(source, scene, splat, method, preset, settings or {}, seed, device, out)
        return opened_with_warnings(opening)


def plan_opening(
    source: Path | str,
    scene: str | None,
    splat: Path | str | None,
    method: str,
    preset: str,
    settings: Mapping[str, Any],
    seed: int,
    device: str,
    out: Path | str | None,
    scale: str = "whole",
) -> FinishedRun | Fitting:
    """Checks the arguments of `open_scene`, and does no long work."""
    origin = find_origin(source, settings.get(SPLAT_SETTING) if splat is None else splat)
    if record := origin.record:
        if record.training:
            raise InputError(
                f"{origin.folder} is a run of the trained method '{record.method}', which keeps no scene to question. "
                f"Its truth against prediction is in {origin.folder / 'scenes'}, unless it was made with --no-pictures."
            )
        is_other_method = method in METHODS and method not in (DEFAULT_METHOD, record.method)
        if origin.splat or settings or seed or out or preset != "default" or is_other_method:
            raise InputError(
                f"{origin.folder} is a finished run of '{record.method}', which options for fitting cannot change. "
                "Leave them out, or give the capture."
            )
        return FinishedRun(origin, SavedScene(record, _scene_of(record, scene), None if method in METHODS else method))

    name, cache = origin.folder.resolve().name, Cache()
    look_up("scene", scene or name, {name: name})
    dataset = OneCapture(name, partial(_capture, origin, cache))
    changes = {**settings, SPLAT_SETTING: str(origin.splat)} if origin.splat else settings
    plan = make_plan(method, "lerf_ovs", origin.folder, None, preset, scale, changes, seed, dataset)
    if isinstance(plan.method, AnswersInAdvance):
        raise InputError(f"'{method}' answers only what a dataset's labels ask. Use `bench run`, or another method.")
    chosen = choose_device(device)
    if not origin.photographs:
        dataset.capture(name)  # Reading it checks it.
    if out:
        make_folder(user_path(out), "Choose another folder with --out.")
    return Fitting(origin, name, plan, method, chosen, cache, user_path(out) if out else None)


def opened_with_warnings(opening: FinishedRun | Fitting) -> SavedScene:
    scene = opening.open()
    for warning in scene.warnings:
        note(f"warning: {warning}")
    return scene


def _capture(origin: Origin, cache: Cache) -> Capture:
    photographs = origin.photographs
    return photographs.posed(cache, torch.get_num_threads()) if photographs else read_capture(origin.folder)


def _scene_of(record: Record, scene: str | None) -> str:
    if scene is None and len(record.details) != 1:
        fix = f"Choose one with --scene: {abridged(record.details, 20)}." if record.details else "Run it again."
        raise InputError(f"{record.folder} has {len(record.details)} finished scenes. {fix}")
    return scene or next(iter(record.details))
