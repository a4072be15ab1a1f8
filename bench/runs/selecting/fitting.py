"""A run on a user's own capture, whose folder is kept in the cache so that the next text need not make it again."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from bench.errors import InputError, abridged
from bench.methods.method import UsesModels
from bench.priors.weights import locate
from bench.progress import note
from bench.runs.imported import MisplacedSplatError
from bench.runs.plan import Plan
from bench.runs.record import Record
from bench.runs.run import carry_out
from bench.runs.saved import SavedScene
from bench.runs.selecting.origin import Origin, unclaimed_splats
from bench.runs.sources import Sources
from bench.scene.photos import PhotoFile
from bench.store.bundles import bundle, unbundle
from bench.store.cache import Cache
from bench.store.digest import code_digest, file_digest

SPLAT_SETTING = "geometry.ply"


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
        if splat := self.origin.splat:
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
        plan, splat = self.plan, self.origin.splat
        own = plan.method.models().values() if isinstance(plan.method, UsesModels) else ()
        shared = Sources(plan.settings, plan.dataset, self.cache, self.device).fingerprints
        models = (shared, [locate(model).fingerprint for model in own])
        data = (plan.dataset.capture(self.name).fingerprint(), splat and file_digest(splat), self._left_out())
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
        if not (self.origin.splat or self.origin.photographs) and (unused := unclaimed_splats(self.origin.folder)):
            note(f"Not using {abridged(unused)}. A splat of the whole scene, given with --splat, saves the fit.")
        try:
            record = carry_out(self.plan, self.name, self.device.type, out, self.cache, pictures)
        except MisplacedSplatError as error:
            remedy = f" Or fit new Gaussians, with --set {SPLAT_SETTING}=" if self.origin.is_splat_found else ""
            raise InputError(f"{error}{remedy}") from None
        assert record.folder
        if record.failed:
            tracebacks = (file.read_text(encoding="utf-8") for file in record.folder.glob("*.error.txt"))
            raise RuntimeError("\n".join([f"{self.name} failed with {record.failed[self.name]}", *tracebacks]))
        record.caveats = []  # They are about scores, of which there are none.
        record.details[self.name].facts["left_out"] = self._left_out()
        record.save()
        return record

    def _left_out(self) -> list[str]:
        photographs = self.origin.photographs
        return photographs.left_out_of(self.plan.dataset.capture(self.name)) if photographs else []
