"""One scene's stages, each cached under all that it depends on."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError
from bench.methods.method import Scene
from bench.priors.source import SegmentedView, segment_views
from bench.progress import note
from bench.protocols.protocol import Score
from bench.protocols.subject import Subject
from bench.runs.illustrate import illustrate
from bench.runs.plan import Plan
from bench.runs.record import SceneDetails
from bench.runs.saved import save_scene, scene_folder
from bench.runs.sources import Sources
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians
from bench.splat.fit import fit_gaussians, mean_psnr
from bench.store.bundles import bundle, unbundle
from bench.store.cache import Arrays, Cache, Entry
from bench.store.cost import Cost, total
from bench.store.digest import digest, file_digest

_GEOMETRY_VERSION = 1
_PICTURES_VERSION = 1


class Pipeline:
    """Making one reads and checks the scene's inputs, and does no long work."""

    def __init__(self, plan: Plan, name: str, cache: Cache, device: torch.device) -> None:
        self.plan, self.name, self.cache, self.device = plan, name, cache, device
        self.truth = plan.protocol.truth(plan.dataset, name)
        self.asked = self.truth or plan.protocol.blank(plan.dataset, name)
        capture = plan.dataset.capture(name)
        if len(capture.views) < 3:
            raise InputError(
                f"{name} has {len(capture.views)} posed images, and '{plan.method_name}' needs at least 3."
            )
        self.capture = capture.normalised()
        self.training, self.held_out = self.capture.split(plan.settings.hold_out_every)
        ply = plan.settings.geometry.ply
        self.ply = Path(ply.replace("{scene}", name)).expanduser() if ply else None
        self.stages: dict[str, Cost] = {}

    def check_geometry(self) -> None:
        if self.ply is None:
            if self.plan.settings.geometry.fixed_centres and not len(self.capture.points):
                raise InputError(f"{self.name} has no points to fix Gaussians on. Leave out geometry.fixed_centres.")
            return
        gaussians = self._imported()
        if self.capture.is_scan and len(gaussians) != len(self.capture.points):
            raise InputError(
                f"{self.ply} has {len(gaussians)} Gaussians, but a scan needs one for each of its "
                f"{len(self.capture.points)} vertices. Fit it with fixed centres and no densification."
            )
        sample = gaussians.means[:: 1 + len(gaussians) // 1000].numpy()
        if not any(view.camera.project(sample)[2].any() for view in self.capture.views):
            raise InputError(f"No camera of {self.name} sees {self.ply}. Give Gaussians in the frame of its poses.")

    def run(self, sources: Sources, folder: Path) -> tuple[Score | None, SceneDetails]:
        plan, settings = self.plan, self.plan.settings
        source = sources.of(self.name, self.training.views)
        # Texts and masks come first, so that a model that fails to load does so before the long fit.
        texts = {text: source.embed_text(text) for text in (plan.protocol.texts(self.asked) if self.asked else ())}
        views = segment_views(source, self.training.views, settings.masks.max_views, settings.embeddings.max_views)
        self._done("masks", *(view.mask_entry for view in views))
        self._done("embeddings", *(view.embedding_entry for view in views if view.embedding_entry))
        geometry = self._geometry()
        gaussians = Gaussians(**{name: torch.from_numpy(array) for name, array in geometry.load().items()})
        fitted = self._method(Scene(gaussians, views, source.embed_text, self.device), geometry, views)

        subject = Subject(
            model=plan.method.load(fitted.load()),
            scale=plan.scale,
            gaussians=gaussians.to(self.device),
            views={view.name: view for view in self.capture.views},
            embed_text=texts.__getitem__,
            scales=plan.method.scales,
            points=None if self.capture.is_scan else self.capture.points.positions,
        )
        save_scene(scene_folder(folder, self.name), self.capture, gaussians, subject.model)
        fingerprints = {"capture": self.capture.fingerprint(), "truth": digest(self.asked)}
        seen = (_PICTURES_VERSION, fitted.key, self.name, fingerprints["capture"])
        look = partial(self._look, subject, views)
        facts = self._facts(gaussians) | self._with_files("pictures", (seen, settings.geometry.max_side), look, folder)
        score = None
        if self.asked:
            rule = (plan.protocol.name, plan.protocol.version, plan.scale, fingerprints["truth"], texts)
            score = self._with_files("score", (seen, rule), partial(self._score, subject), folder)
        return score and Score(**score), SceneDetails(facts=facts, fingerprints=fingerprints, stages=self.stages)

    def _look(self, subject: Subject, views: tuple[SegmentedView, ...], files: Path) -> dict[str, Any]:
        illustrate(scene_folder(files, self.name), subject, self.held_out, views)
        side = self.plan.settings.geometry.max_side
        return {"psnr": mean_psnr(subject.gaussians, self.held_out, side) if self.held_out else None}

    def _score(self, subject: Subject, files: Path) -> dict[str, Any] | None:
        protocol = self.plan.protocol
        prediction = protocol.predict(subject, self.asked)
        protocol.write(files / "predictions", self.name, self.asked, prediction)
        protocol.draw(scene_folder(files, self.name), subject, self.asked, prediction)
        return asdict(protocol.score(self.truth, prediction)) if self.truth else None

    def _imported(self) -> Gaussians:
        assert self.ply
        return read_gaussians(self.ply, self.capture.frame)

    def _geometry(self) -> Entry:
        config = self.plan.settings.geometry

        def compute() -> Arrays:
            gaussians = self._imported() if self.ply else fit_gaussians(self.training, config, self.device)
            return {name: tensor.cpu().numpy() for name, tensor in vars(gaussians).items()}

        if self.ply:
            inputs: object = (file_digest(self.ply), self.capture.frame)
        else:
            inputs = (self.training.fingerprint(), config, self.device.type)
        return self._done("geometry", self.cache.entry("geometry", (_GEOMETRY_VERSION, inputs), compute))

    def _method(self, scene: Scene, geometry: Entry, views: tuple[SegmentedView, ...]) -> Entry:
        plan = self.plan
        priors = [(v.view.camera, v.mask_entry.key, v.embedding_entry and v.embedding_entry.key) for v in views]
        method = (plan.method_name, plan.method.version, plan.settings.method, plan.seed, self.device.type)
        # A method may embed texts of its own, so the text encoder's answer to one stands for the encoder.
        inputs = (method, geometry.key, priors, scene.embed_text("object"))
        return self._done(
            "method", self.cache.entry("method", inputs, lambda: plan.method.fit(scene, plan.seed).arrays())
        )

    def _with_files(self, stage: str, inputs: object, work: Callable[[Path], Any], folder: Path) -> Any:
        return unbundle(self._done(stage, self.cache.entry(stage, inputs, lambda: bundle(work))).load(), folder)

    def _done(self, stage: str, *entries: Entry) -> Entry:
        cost = self.stages[stage] = total(entry.cost for entry in entries)
        note(f"{self.name}: {stage} " + ("reused" if cost.cached else f"took {cost.seconds:.1f} s"))
        return entries[0]

    def _facts(self, gaussians: Gaussians) -> dict[str, Any]:
        return {
            "views": len(self.capture.views),
            "held_out": [view.name for view in self.held_out],
            "dropped_views": self.capture.dropped_views,
            "gaussians": len(gaussians),
            "imported_geometry": self.ply is not None,
        }
