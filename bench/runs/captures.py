"""A user's own capture, fitted once and then opened from the cache."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from bench.datasets.one_capture import OneCapture
from bench.errors import InputError, abridged, look_up
from bench.methods.method import AnswersInAdvance, UsesModels
from bench.priors.weights import locate
from bench.progress import note, showing_progress
from bench.runs.catalog import METHODS
from bench.runs.devices import choose_device
from bench.runs.imported import MisplacedSplatError
from bench.runs.origin import Origin, find_origin
from bench.runs.plan import Plan, make_plan
from bench.runs.record import Record
from bench.runs.run import carry_out
from bench.runs.saved import SavedScene
from bench.runs.sources import Sources
from bench.scene.capture import Capture
from bench.scene.photos import PhotoFile
from bench.scene.read import read_capture
from bench.store.bundles import bundle, unbundle
from bench.store.cache import Cache
from bench.store.digest import code_digest, file_digest
from bench.store.files import make_folder, user_path

DEFAULT_METHOD = "treelift"

_SPLAT = "geometry.ply"
_POOR_PSNR = 16.0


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
    What a user should know about the fit is in the `caveats` of the scene's record.
    """
    with showing_progress(progress):
        return plan_opening(source, scene, splat, method, preset, settings or {}, seed, device, out).open()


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
) -> "FinishedRun | Fitting":
    """Checks the arguments of `open_scene`, and does no long work."""
    origin = find_origin(source, settings.get(_SPLAT) if splat is None else splat)
    if record := origin.record:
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
    changes = {**settings, _SPLAT: str(origin.splat or "")}
    plan = make_plan(method, "lerf_ovs", origin.folder, None, preset, scale, changes, seed, dataset)
    if isinstance(plan.method, AnswersInAdvance):
        raise InputError(f"'{method}' answers only what a dataset's labels ask. Use `bench run`, or another method.")
    if out:
        make_folder(user_path(out), "Choose another folder with --out.")
    return Fitting(origin, name, plan, method, choose_device(device), cache, user_path(out) if out else None)


@dataclass(frozen=True)
class FinishedRun:
    origin: Origin
    scene: SavedScene

    def inputs(self) -> list[Path]:
        imported = self.scene.record.config.get(_SPLAT)
        return [user_path(imported.replace("{scene}", self.scene.name))] if imported else []

    def open(self) -> SavedScene:
        return self.scene


@dataclass(frozen=True)
class Fitting:
    origin: Origin
    name: str
    plan: Plan
    method: str
    """As the user gave it."""
    device: torch.device
    cache: Cache
    out: Path | None

    def inputs(self) -> list[Path]:
        """The splat and the photographs, wherever they lie."""
        if self.origin.photographs:
            return list(self.origin.photographs.files)
        photos = (view.photo for view in self.plan.dataset.capture(self.name).views)
        files = [photo.path for photo in photos if isinstance(photo, PhotoFile)]
        return [self.origin.splat, *files] if self.origin.splat else files

    def open(self) -> SavedScene:
        splat = self.origin.splat
        if splat:
            note(f"Using the splat {splat}")
        if self.out:
            return SavedScene(self._run(self.out, pictures=True), self.name, self.method)
        entry = self.cache.entry("scenes", self._identity(), lambda: bundle(self._run_into))
        with TemporaryDirectory(prefix="splatbench-") as folder:
            unbundle(entry.load(), Path(folder))
            scene = SavedScene(folder, self.name, self.method, splat)
        scene.record.folder = None
        return scene

    def _identity(self) -> object:
        """The package's source stands for the versions of all the stages, whose own entries outlive this one."""
        plan, splat, photographs = self.plan, self.origin.splat, self.origin.photographs
        own = plan.method.models().values() if isinstance(plan.method, UsesModels) else ()
        shared = Sources(plan.settings, plan.dataset, self.cache, self.device).fingerprints
        models = (shared, [locate(model).fingerprint for model in own])
        capture = plan.dataset.capture(self.name)
        data = (capture.fingerprint(), splat and file_digest(splat), photographs and photographs.left_out_of(capture))
        method = (plan.method_name, plan.source, plan.settings, plan.seed, self.device.type)
        return code_digest(), self.name, data, models, method

    def _run_into(self, folder: Path) -> None:
        """A run's folder, without a copy of the user's splat."""
        with TemporaryDirectory(prefix="splatbench-") as out:
            record = self._run(Path(out), pictures=False)
            assert record.folder
            unwanted = shutil.ignore_patterns("gaussians.ply") if self.origin.splat else None
            shutil.copytree(record.folder, folder, ignore=unwanted, dirs_exist_ok=True)

    def _run(self, out: Path, pictures: bool) -> Record:
        try:
            record = carry_out(self.plan, self.name, self.device.type, out, self.cache, pictures)
        except MisplacedSplatError as error:
            remedy = f" To fit new Gaussians, pass --set {_SPLAT}=" if self.origin.is_splat_found else ""
            raise InputError(f"{error}{remedy}") from None
        assert record.folder
        if record.failed:
            tracebacks = (file.read_text(encoding="utf-8") for file in record.folder.glob("*.error.txt"))
            raise RuntimeError("\n".join([f"{self.name} failed with {record.failed[self.name]}", *tracebacks]))
        photographs, psnr = self.origin.photographs, record.details[self.name].facts["psnr"]
        record.caveats = photographs.left_out_of(self.plan.dataset.capture(self.name)) if photographs else []
        if psnr is not None and psnr < _POOR_PSNR:
            record.caveats.append(
                f"The reconstruction is poor ({psnr:.1f} dB on withheld views), and selections will be too. "
                "The usual causes are wrong poses, too few photographs, blur and things that moved."
            )
        record.save()
        return record


def _capture(origin: Origin, cache: Cache) -> Capture:
    photographs = origin.photographs
    return photographs.posed(cache, torch.get_num_threads()) if photographs else read_capture(origin.folder)


def _scene_of(record: Record, scene: str | None) -> str:
    if scene is None and len(record.details) != 1:
        fix = f"Choose one with --scene: {abridged(record.details, 20)}." if record.details else "Run it again."
        raise InputError(f"{record.folder} has {len(record.details)} finished scenes. {fix}")
    return scene or next(iter(record.details))
