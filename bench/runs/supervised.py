"""The stages of a trained method: geometry, training once for the split, then each scan's method and score."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from bench.errors import InputError, abridged
from bench.methods.trained import Task, TrainedMethod
from bench.nets.training.loop import LOGS
from bench.progress import track
from bench.protocols.subject import ScanSubject
from bench.runs.plan import Plan, task_kind
from bench.runs.record import Record, SceneDetails, scene_folder
from bench.runs.scans import Scans
from bench.runs.stages import Outcome, Stages
from bench.store.cache import Cache, write_arrays
from bench.store.cost import total
from bench.store.digest import digest, file_digest


class SupervisedRunner:
    """Making one checks every scan's inputs, and does no long work."""

    def __init__(self, plan: Plan[TrainedMethod], names: Sequence[str], cache: Cache, device: torch.device) -> None:
        self.plan, self.cache, self.device = plan, cache, device
        method = plan.method
        scans = partial(
            Scans, geometry=method.geometry, device=device, with_views=getattr(method, "reads_views", False)
        )
        self.scored = scans(plan.dataset)
        for name in track(names, "Checking inputs"):
            self.scored.capture(name)
        classes = plan.exam(names[0]).questions
        assert classes
        self.task = Task(task_kind(plan.protocol), classes.class_names, classes.stuff)

        if method.checkpoint and not method.checkpoint.is_file():
            raise InputError(f"The checkpoint {method.checkpoint} does not exist. Check its path.")
        self.train = scans(plan.open_split("train") if len(method.scans_used(1)) else None)
        self.train_names = self.train.dataset.scene_names() if self.train.dataset else []
        if both := [name for name in self.train_names if name in names]:
            raise InputError(f"{abridged(both)} would be both trained on and scored. Score data.split=val or test.")
        # The truth's fingerprints, of just the scans that the method will read.
        self.labels = {}
        for index in track(method.scans_used(len(self.train_names)), "Checking training scans"):
            name = self.train_names[index]
            self.train.capture(name)
            truth = self.train.dataset.point_truth(name)
            if self.task.kind == "instance" and truth.instances is None:
                raise InputError(f"{name} has classes but no instances to train on. Add its instance labels.")
            self.labels[name] = digest(truth)

    def begin(self, record: Record, folder: Path) -> None:
        """Train, or carry on from where an interrupted run left off."""
        plan, method, stages = self.plan, self.plan.method, Stages(self.cache, "train split")
        prepared = {
            name: self.train.prepare(self.train.capture(name), Stages(self.cache, name))
            for name in track(self.labels, "Preparing training scans")
        }
        fits = {name: entry for name, (_, entry) in prepared.items() if entry}
        if fits:
            stages.costs["geometry"] = total(entry.cost for entry in fits.values())
        source = file_digest(method.checkpoint) if method.checkpoint else digest([key for key, _ in prepared.values()])
        inputs = (method.training_key + plan.source, self.task, plan.seed, self.device.type, source, self.labels)
        workspace = self.cache.root / "workspaces" / digest(inputs)
        scans = [partial(self.train.labelled, name, fits.get(name)) for name in self.train_names]
        self.weights = stages.run(
            "training", inputs, lambda: method.train(scans, self.task, plan.seed, self.device, workspace).arrays()
        )

        arrays = self.weights.load()
        self.trained = method.load_trained(arrays, self.task, self.device)
        write_arrays(folder / "training" / "weights.npz", arrays)
        if (workspace / LOGS).is_dir():
            shutil.copytree(workspace / LOGS, folder / "training" / LOGS)
        record.models |= {"checkpoint": source} if method.checkpoint else {}
        fingerprints = {"input": source, "truth": digest(self.labels)}
        record.training = SceneDetails(facts=dict(self.trained.facts), fingerprints=fingerprints, stages=stages.costs)

    def run(self, name: str, folder: Path, pictures: bool) -> Outcome:
        plan, stages = self.plan, Stages(self.cache, name)
        capture, exam = self.scored.capture(name), plan.exam(name)
        key, fitted = self.scored.prepare(capture, stages)
        inputs = (self.weights.key, plan.settings.method, key)
        answer = stages.run("method", inputs, lambda: self.trained.fit(self.scored.scan(capture, fitted)).arrays())
        model = plan.method.load(answer.load(), self.task)
        write_arrays(scene_folder(folder, name) / "model.npz", model.arrays())

        fingerprints = {"capture": capture.fingerprint(), "truth": exam.fingerprint}
        subject = ScanSubject(model, capture.points.positions, {view.name: view for view in capture.views})
        score = exam.sit(subject, (answer.key, fingerprints["capture"]), stages, folder, pictures)
        facts = {"views": len(capture.views), "dropped_views": capture.dropped_views, **model.facts}
        return Outcome(score, SceneDetails(facts=facts, fingerprints=fingerprints, stages=stages.costs))
