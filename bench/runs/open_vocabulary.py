"""The stages of a method that is fitted to each scene: priors, geometry, method, pictures, score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from bench.errors import InputError
from bench.methods.method import AnswersInAdvance, Method, ProposesGroups, Scene, UsesModels
from bench.oracles import ceilings
from bench.oracles.diagnosis import Ceilings
from bench.priors.source import PriorSource, SegmentedView, segment_views
from bench.priors.weights import locate
from bench.progress import track
from bench.protocols.subject import Subject
from bench.runs.illustrate import illustrate
from bench.runs.imported import import_gaussians
from bench.runs.memory import Memory
from bench.runs.plan import SCENES_KEPT, Plan
from bench.runs.record import SceneDetails, scene_folder
from bench.runs.runner import Need
from bench.runs.saved import save_scene
from bench.runs.sources import Sources, no_embedding
from bench.runs.stages import Outcome, Stages
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians
from bench.splat.config import FIT_VERSION
from bench.splat.fit import fit_gaussians, mean_psnr
from bench.store.bundles import bundle, unbundle
from bench.store.cache import Arrays, Cache, Entry
from bench.store.cost import Cost
from bench.store.digest import digest, file_digest
from bench.store.files import user_path

_PICTURES_VERSION = 2
_MIN_VIEWS = 3


class OpenVocabularyRunner:
    def __init__(self, plan: Plan[Method], names: Sequence[str], cache: Cache, device: torch.device, kind: str) -> None:
        self.plan, self.names, self.cache, self.device = plan, names, cache, device
        self._pipeline = lru_cache(SCENES_KEPT)(partial(_Pipeline, plan, device, kind))

    def check(self) -> dict[str, str]:
        ply = self.plan.settings.geometry.ply
        if len(self.names) > 1 and ply and "{scene}" not in ply:
            raise InputError("geometry.ply is one file for several scenes. Put {scene} in its path, or pass --scene.")
        views = {name: self._pipeline(name).checked().training.views for name in track(self.names, "Checking inputs")}
        for name in self.names:
            self._sources.of(name, views[name])
        return self._sources.fingerprints | self._models

    def needs(self) -> list[Need]:
        plan, settings = self.plan, self.plan.settings
        data = digest(plan.dataset_name, str(plan.data), settings.data, settings.hold_out_every)
        priors = digest(settings.priors, settings.masks, settings.embeddings, settings.oracle)
        needs = [Need("priors", name, data, priors) for name in self.names if settings.priors != "none"]
        return needs + [Need("geometry", name, data, digest(settings.geometry)) for name in self.names]

    def prepare(self, need: Need) -> dict[str, Cost]:
        pipeline, stages = self._pipeline(need.scene), Stages(self.cache, need.scene)
        if need.stage == "geometry":
            pipeline.geometry(stages)
        elif source := self._sources.of(need.scene, pipeline.training.views):
            pipeline.priors(source, stages)
        return stages.costs

    def run(self, name: str, folder: Path, pictures: bool) -> Outcome:
        models = "".join(self._models.values())
        return self._pipeline(name).run(self._sources, models, Stages(self.cache, name), folder, pictures)

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.plan.settings, self.plan.dataset, self.cache, self.device)

    @cached_property
    def _models(self) -> dict[str, str]:
        models = self.plan.method.models() if isinstance(self.plan.method, UsesModels) else {}
        return {role: locate(name).fingerprint for role, name in models.items()}


class _Pipeline:
    def __init__(self, plan: Plan[Method], device: torch.device, kind: str, name: str) -> None:
        self.plan, self.name, self.device, self.kind, self.exam = plan, name, device, kind, plan.exam(name)
        capture = plan.dataset.capture(name)
        if len(capture.views) < _MIN_VIEWS:
            raise InputError(
                f"{name} has {len(capture.views)} posed images, and '{plan.method_name}' needs at least {_MIN_VIEWS}. "
                "Add its images and their poses."
            )
        self.capture = capture.normalised()
        self.training, self.held_out = self.capture.split(plan.settings.hold_out_every)
        ply = plan.settings.geometry.ply
        self.ply = user_path(ply.replace("{scene}", name)) if ply else None

    def checked(self) -> _Pipeline:
        if self.ply:
            import_gaussians(self.ply, self.capture)
        elif self.plan.settings.geometry.fixed_centres and not len(self.capture.points):
            raise InputError(f"{self.name} has no points to fix Gaussians on. Leave out geometry.fixed_centres.")
        return self

    def run(self, sources: Sources, models: str, stages: Stages, folder: Path, pictures: bool) -> Outcome:
        plan, source = self.plan, sources.of(self.name, self.training.views)
        embed_text = source.embed_text if source else no_embedding
        # Texts and masks come first, so that a model that fails to load does so before the long fit.
        texts = {text: embed_text(text) for text in self.exam.texts()}
        views = self.priors(source, stages) if source else ()
        geometry = self.geometry(stages)
        gaussians = Gaussians(**{name: torch.from_numpy(array) for name, array in geometry.load().items()})
        scene = Scene(gaussians, views, embed_text, self.device, photos=self.training.views)
        fitted, arrays = self._method(scene, geometry, models, stages)

        subject = Subject(
            model=plan.method.load(arrays),
            scale=plan.scale,
            gaussians=gaussians.to(self.device),
            views={view.name: view for view in self.capture.views},
            embed_text=texts.__getitem__,
            scales=plan.method.scales,
            points=None if self.capture.is_scan else self.capture.points.positions,
        )
        save_scene(
            scene_folder(folder, self.name), self.capture, gaussians, arrays, None if pictures else folder.parent
        )
        fingerprints = {"capture": self.capture.fingerprint(), "truth": self.exam.fingerprint}
        seen, shown = ((entry.key, fingerprints["capture"]) for entry in (fitted, geometry))
        if pictures:
            draw = partial(illustrate, self.name, subject, self.held_out, views)
            stages.with_files("pictures", (_PICTURES_VERSION, seen), draw, folder)
        score = self.exam.sit(subject, (seen, texts), stages, folder, pictures)
        facts = {
            "psnr": self._psnr(subject.gaussians, shown, stages.cache) if self.held_out else None,
            "views": len(self.capture.views),
            "held_out": [view.name for view in self.held_out],
            "dropped_views": self.capture.dropped_views,
            "gaussians": len(gaussians),
            "imported_geometry": self.ply is not None,
        }
        details = SceneDetails(facts=facts, fingerprints=fingerprints, stages=stages.costs)
        return Outcome(score, details, self._ceilings(subject, seen, shown, stages.cache, folder) if score else None)

    def priors(self, source: PriorSource, stages: Stages) -> tuple[SegmentedView, ...]:
        settings = self.plan.settings
        views = segment_views(source, self.training.views, settings.masks.max_views, settings.embeddings.max_views)
        stages.count("masks", [view.mask_entry for view in views])
        stages.count("embeddings", [view.embedding_entry for view in views if view.embedding_entry])
        return views

    def geometry(self, stages: Stages) -> Entry:
        config, ply, frame = self.plan.settings.geometry, self.ply, self.capture.frame

        def compute() -> Arrays:
            gaussians = read_gaussians(ply, frame) if ply else fit_gaussians(self.training, config, self.device)
            return {name: tensor.cpu().numpy() for name, tensor in vars(gaussians).items()}

        inputs = (file_digest(ply), frame) if ply else (self.training.fingerprint(), config)
        return stages.run("geometry", (FIT_VERSION, inputs), compute)

    def _method(self, scene: Scene, geometry: Entry, models: str, stages: Stages) -> tuple[Entry, Arrays]:
        plan, method, config = self.plan, self.plan.method, self.plan.settings.method
        if isinstance(method, AnswersInAdvance):
            method = config = method.asked(plan.protocol.needs, self.exam.texts(), plan.scale)
        # Imported Gaussians do not stand for the photographs, as fitted ones do.
        name = plan.method_name + plan.source + models + (self.training.fingerprint() if self.ply else "")
        priors = [(v.view.camera, v.mask_entry.key, v.embedding_entry and v.embedding_entry.key) for v in scene.views]
        # A method may embed texts of its own, so the text encoder's answer to one stands for the encoder.
        given = (geometry.key, priors, scene.embed_text("object"))
        memory = Memory(stages.cache, (name, method.version, self.kind, given))
        scene = replace(scene, remember=memory.remember)
        inputs = (memory.identity, config, plan.seed)
        entry, arrays = memory.entry("method", inputs, lambda: method.fit(scene, plan.seed).arrays())
        stages.count("method", [entry])
        return entry, arrays

    def _ceilings(
        self, subject: Subject, model: object, geometry: object, cache: Cache, folder: Path
    ) -> Ceilings | None:
        protocol = self.plan.protocol
        asked = (protocol.name, protocol.version, subject.scale, self.exam.fingerprint)
        inputs = (ceilings.VERSION, model, isinstance(subject.model, ProposesGroups), asked)
        find = partial(ceilings.find_ceilings, protocol, subject, self.exam.truth, cache, geometry)
        return unbundle(cache.entry("ceilings", inputs, lambda: bundle(lambda _: find())).load(), folder)

    def _psnr(self, gaussians: Gaussians, identity: object, cache: Cache) -> float:
        side = self.plan.settings.geometry.max_side
        inputs = (identity, [view.name for view in self.held_out], side)
        entry = cache.entry("psnr", inputs, lambda: {"psnr": np.array(mean_psnr(gaussians, self.held_out, side))})
        return float(entry.load()["psnr"])
