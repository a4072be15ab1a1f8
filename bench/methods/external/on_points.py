"""A command that segments a scan's points, with weights of its own or after training on the train split."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int

from bench.config import Scale
from bench.methods.answers import checked, checked_indices
from bench.methods.external.config import ExternalConfig
from bench.methods.external.files import read_answer, save_each, write_points, write_views
from bench.methods.external.process import call, exchange, restore_log
from bench.methods.method import Query
from bench.methods.trained import Facts, LabelledScans, Scan, Task, TaskKind
from bench.metrics.instances import PredictedInstance
from bench.scene.view import evenly_spaced
from bench.store.bundles import bundle, unbundle
from bench.store.cache import Arrays
from bench.store.digest import digest

if TYPE_CHECKING:
    import torch

_GUESSES = 3


@dataclass(frozen=True, eq=False)
class _Given:
    task: Task
    given: Arrays

    @property
    def facts(self) -> Facts:
        return {}

    def arrays(self) -> Arrays:
        return self.given

    def _labels_among(self, classes: Sequence[Query]) -> np.ndarray:
        """A query may space a class's name differently. A class that is not asked for becomes -1."""
        asked = {query.text.replace(" ", ""): place for place, query in enumerate(classes)}
        places = [asked.get(name.replace(" ", ""), -1) for name in self.task.class_names]
        return np.array([*places, -1])[self.given["labels"]]


class GivenLabels(_Given):
    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "points"]:
        return self.rank_points(classes)[:, 0]

    def rank_points(self, classes: Sequence[Query]) -> Int[np.ndarray, "points guesses"]:
        return self._labels_among(classes)


class GivenInstances(_Given):
    def propose_instances(self, classes: Sequence[Query], scale: Scale) -> Sequence[PredictedInstance]:
        found = zip(self.given["masks"], self._labels_among(classes), self.given["scores"], strict=True)
        return [PredictedInstance(np.flatnonzero(mask), label, score) for mask, label, score in found if label >= 0]


@dataclass(frozen=True)
class ExternalOnPoints:
    config: ExternalConfig

    version = 1
    geometry = None
    checkpoint = None

    @property
    def reads_views(self) -> bool:
        return self.config.input == "points-and-images"

    @property
    def training_key(self) -> str:
        return digest(self.version, self.config)

    def model_type(self, kind: TaskKind) -> type:
        return GivenLabels if kind == "semantic" else GivenInstances

    def scans_used(self, count: int) -> Sequence[int]:
        return range(count if self.config.train else 0)

    def train(self, scans: LabelledScans, task: Task, seed: int, device: torch.device, workspace: Path) -> _Trained:
        request = {"kind": task.kind, "texts": task.class_names, "stuff": task.stuff, "seed": seed}
        arrays = {"request": np.array(json.dumps(request | {"device": device.type}))}
        if not self.config.train:
            return _Trained(self, task, arrays)
        with exchange() as folder:
            described = []
            for number, read in enumerate(scans):
                labelled, own = read(), folder / "scans" / f"{number:05}"
                described.append({"folder": own.relative_to(folder).as_posix(), **self.write(own, labelled.scan)})
                save_each(own, {"segment": labelled.classes, "instance": labelled.instances})
            request = json.loads(str(arrays["request"])) | {"task": "train", "scans": described}
            log = call(self.config.argv, folder, request, self.config.train_timeout)
            model = bundle(partial(_copy, folder / "output"))
        return _Trained(self, task, {**arrays, **model, **log})

    def load_trained(self, arrays: Arrays, task: Task, device: torch.device) -> _Trained:
        restore_log(arrays)
        return _Trained(self, task, arrays)

    def load(self, arrays: Arrays, task: Task) -> _Given:
        restore_log(arrays)
        return self.model_type(task.kind)(task, arrays)

    def write(self, folder: Path, scan: Scan) -> dict[str, Any]:
        write_points(folder, scan)
        views = write_views(folder, evenly_spaced(scan.views, self.config.max_views))
        return {"size": len(scan.points), "views": views}


@dataclass(frozen=True, eq=False)
class _Trained:
    method: ExternalOnPoints
    task: Task
    given: Arrays

    @property
    def facts(self) -> Facts:
        trained = self.method.config.train
        return {"checkpoint": "trained by the command" if trained else "its own, perhaps chosen on the scored split"}

    def arrays(self) -> Arrays:
        return self.given

    def fit(self, scan: Scan) -> _Given:
        config, is_semantic = self.method.config, self.task.kind == "semantic"
        with exchange() as folder:
            if config.train:
                unbundle(self.given, folder / "model")
            request = json.loads(str(self.given["request"])) | self.method.write(folder, scan)
            log = call(config.argv, folder, request | {"task": "label" if is_semantic else "instances"}, config.timeout)
            answers = (_read_labels if is_semantic else _read_instances)(folder, self.task, len(scan.points))
        return self.method.load({**answers, **log}, self.task)


def _copy(source: Path, target: Path) -> None:
    shutil.copytree(source, target, dirs_exist_ok=True)


def _read_labels(folder: Path, task: Task, size: int) -> Arrays:
    labels = read_answer(folder, "labels")
    shape = (size, _GUESSES) if labels.ndim == 2 and labels.shape[1] == _GUESSES else (size,)
    return {"labels": checked_indices(labels, "labels.npy", len(task.class_names), *shape).reshape(size, -1)}


def _read_instances(folder: Path, task: Task, size: int) -> Arrays:
    masks = checked(read_answer(folder, "masks"), "masks.npy", "b", None, size)
    return {
        "masks": masks,
        "labels": checked_indices(read_answer(folder, "labels"), "labels.npy", len(task.class_names), len(masks)),
        "scores": checked(read_answer(folder, "scores"), "scores.npy", "f", len(masks)),
    }
