"""The stages of a trained method: geometry, training once for the split, then each scan's method and score."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import torch

from bench.errors import InputError, abridged
from bench.methods.trained import Task, TrainedMethod, reads_views
from bench.progress import track
from bench.protocols.subject import ScanSubject
from bench.runs.plan import Plan, seen_of, task_kind
from bench.runs.record import SceneDetails, scene_folder
from bench.runs.runner import Need, Training
from bench.runs.scans import Scans
from bench.runs.stages import Outcome, Stages
from bench.store.cache import Cache, Entry
from bench.store.cost import Cost, total
from bench.store.digest import digest, file_digest
from bench.store.files import atomic_write
from bench.store.layout import LOGS
from bench.store.npz import write_arrays


class SupervisedRunner:
    def __init__(
        self, plan: Plan[TrainedMethod], names: Sequence[str], cache: Cache, device: torch.device, kind: str
    ) -> None:
        self.plan, self.names, self.cache, self.device, self.kind = plan, names, cache, device, kind
        self._scans = partial(Scans, geometry=plan.method.geometry, device=device, with_views=reads_views(plan.method))
        self._scored = self._scans(plan.dataset)
        self._weights: Entry | None = None

    def check(self) -> dict[str, str]:
        for name in track(self.names, "Checking inputs"):
            self._scored.capture(name)
        if (checkpoint := self.plan.method.checkpoint) and not checkpoint.is_file():
            raise InputError(f"The checkpoint {checkpoint} does not exist. Check its path.")
        if both := [name for name in self._train_names if name in self.names]:
            raise InputError(f"{abridged(both)} would be both trained on and scored. Score data.split=val or test.")
        self._labels  # noqa: B018  # Reading them checks them.
        return {}

    def needs(self) -> list[Need]:
        plan, geometry = self.plan, self.plan.method.geometry
        if geometry is None:
            return []
        data, settings = digest(plan.dataset_name, str(plan.data), plan.settings.data), digest(geometry)
        train = [Need("geometry", name, data, settings, is_for_training=True) for name in self._used_names]
        return train + [Need("geometry", name, data, settings) for name in self.names]

    def prepare(self, need: Need) -> dict[str, Cost]:
        scans, stages = self._train if need.is_for_training else self._scored, Stages(self.cache, need.scene)
        scans.prepare(scans.capture(need.scene), stages)
        return stages.costs

    def train(self, folder: Path) -> Training:
        """Train, or carry on from where an interrupted run left off."""
        plan, method, stages = self.plan, self.plan.method, Stages(self.cache, "train split")
        prepared, seen = {}, {}
        for name in track(self._labels, "Preparing training scans"):
            capture = self._train.capture(name)
            prepared[name] = self._train.prepare(capture, Stages(self.cache, name))
            seen[name] = seen_of(method, capture)
        fits = {name: entry for name, (_, entry) in prepared.items() if entry}
        if fits:
            stages.costs["geometry"] = total(entry.cost for entry in fits.values())
        keys = [key for key, _ in prepared.values()]
        source = file_digest(method.checkpoint) if method.checkpoint else digest(keys)
        tuned_on = keys if method.checkpoint else []
        inputs = (method.training_key + plan.source, self._task, plan.seed, self.kind, source, self._labels, *tuned_on)
        workspace = self.cache.workspace(inputs)
        scans = [partial(self._train.labelled, name, fits.get(name)) for name in self._train_names]
        weights = stages.run(
            "training", inputs, lambda: method.train(scans, self._task, plan.seed, self.device, workspace).arrays()
        )

        self.adopt(weights)
        write_arrays(folder / "training" / "weights.npz", weights.load())
        for log in filter(Path.is_file, (workspace / LOGS).rglob("*")):
            with atomic_write(folder / "training" / log.relative_to(workspace)) as copy:
                copy.write(log.read_bytes())
        fingerprints = {"input": source, "capture": digest(seen), "truth": digest(self._labels)}
        details = SceneDetails(facts=dict(self._trained.facts), fingerprints=fingerprints, stages=stages.costs)
        return Training(weights, details, {"checkpoint": source} if method.checkpoint else {})

    def adopt(self, weights: Entry) -> None:
        if weights != self._weights:
            self._trained = self.plan.method.load_trained(weights.load(), self._task, self.device)
            self._weights = weights

    def run(self, name: str, folder: Path, pictures: bool) -> Outcome:
        assert self._weights
        plan, stages = self.plan, Stages(self.cache, name)
        capture, exam = self._scored.capture(name), plan.exam(name)
        key, fitted = self._scored.prepare(capture, stages)
        inputs = (self._weights.key, plan.settings.method, key)
        answer = stages.run("method", inputs, lambda: self._trained.fit(self._scored.scan(capture, fitted)).arrays())
        model = plan.method.load(answer.load(), self._task)
        write_arrays(scene_folder(folder, name) / "model.npz", model.arrays())

        fingerprints = {"capture": capture.fingerprint(), "truth": exam.fingerprint}
        subject = ScanSubject(model, capture.points.positions, {view.name: view for view in capture.views})
        score = exam.sit(subject, (answer.key, fingerprints["capture"]), stages, folder, pictures)
        facts = {"views": len(capture.views), "dropped_views": capture.dropped_views, **model.facts}
        return Outcome(score, SceneDetails(facts=facts, fingerprints=fingerprints, stages=stages.costs))

    @cached_property
    def _task(self) -> Task:
        classes = self.plan.exam(self.names[0]).questions
        assert classes
        return Task(task_kind(self.plan.protocol), classes.class_names, classes.stuff)

    @cached_property
    def _train(self) -> Scans:
        return self._scans(self.plan.open_split("train") if len(self.plan.method.scans_used(1)) else None)

    @cached_property
    def _train_names(self) -> list[str]:
        return self._train.dataset.scene_names() if self._train.dataset else []

    @cached_property
    def _used_names(self) -> list[str]:
        return [self._train_names[index] for index in self.plan.method.scans_used(len(self._train_names))]

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The truth's fingerprints, of just the scans that the method will read."""
        labels = {}
        for name in track(self._used_names, "Checking training scans"):
            self._train.capture(name)
            truth = self._train.dataset.point_truth(name)
            if self._task.kind == "instance" and truth.instances is None:
                raise InputError(f"{name} has classes but no instances to train on. Add its instance labels.")
            labels[name] = digest(truth)
        return labels
