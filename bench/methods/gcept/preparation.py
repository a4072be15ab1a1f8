"""Training scans, checked and converted once, and then read from disk at each step."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from bench.errors import InputError
from bench.methods.gcept.config import SegmentationConfig
from bench.methods.gcept.inputs import input_of
from bench.methods.trained import LabelledScan, LabelledScans, Task
from bench.nets.training.cloud import Cloud
from bench.nets.training.limits import with_few_labels
from bench.nets.training.sampling import Cells
from bench.progress import track
from bench.store.digest import digest
from bench.store.space import require_space


@dataclass(frozen=True, eq=False)
class Prepared:
    files: Sequence[Path]
    fingerprint: str
    cells_with_a_choice: float


@contextmanager
def prepared(
    scans: LabelledScans, used: Sequence[int], config: SegmentationConfig, task: Task, folder: Path
) -> Iterator[Prepared]:
    """`folder` holds the clouds until the block ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        files, digests, choices, labels = [], [], [], 0
        for index in track(used, "Preparing scans"):
            cloud, path = _labelled_cloud(scans[index](), index, config, task), folder / f"{index}.safetensors"
            arrays = cloud.arrays()
            require_space(folder, sum(array.nbytes for array in arrays.values()))
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)
            files.append(path)
            digests.append(digest(arrays))
            choices.append(Cells(cloud.positions, config.cell).share_with_a_choice)
            labels += int((arrays["classes"] >= 0).sum())
        if not labels:
            raise InputError(f"The {len(used)} training scans have no labelled point. Check the split and its labels.")
        yield Prepared(files, digest(digests), float(np.mean(choices)))
    finally:
        shutil.rmtree(folder)


def _labelled_cloud(labelled: LabelledScan, index: int, config: SegmentationConfig, task: Task) -> Cloud:
    name, classes, count = labelled.name, labelled.classes, len(labelled.scan.points)
    instances = labelled.instances if task.kind == "instance" else None
    if task.kind == "instance" and instances is None:
        raise InputError(f"{name} has classes but no instances to learn from. Add its instance labels.")
    if any(labels is not None and labels.shape != (count,) for labels in (classes, instances)):
        raise InputError(f"The labels of {name} do not match its {count} points. Use the files of one release.")
    if classes.max(initial=-1) >= len(task.class_names):
        raise ValueError(f"{name} has the class {classes.max()}, which the task lacks")
    if kept := config.training.labelled_points:
        classes = with_few_labels(classes, kept, config.training.subset_seed, index)
    return input_of(labelled.scan, config, name).labelled(classes, instances)


def read_cloud(path: Path) -> Cloud:
    return Cloud(**load_file(path))
