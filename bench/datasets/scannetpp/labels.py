"""ScanNet++'s classes, and its rule for vertices that belong to several objects."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from bench.datasets.scans.annotations import AnnotatedObject
from bench.datasets.scans.files import read_columns, read_list
from bench.errors import InputError, abridged

LABELS_PER_VERTEX = 3


@dataclass(frozen=True)
class Benchmark:
    names: tuple[str, ...]
    stuff: tuple[int, ...]

    @classmethod
    def read(cls, folder: Path) -> Self:
        names = read_list(folder / "top100.txt", "the benchmark's classes")
        things = read_list(folder / "top100_instance.txt", "the classes that have instances")
        if strays := [name for name in things if name not in names]:
            raise InputError(
                f"{folder / 'top100_instance.txt'} lists {abridged(strays)}, which top100.txt does not. "
                "Use the two files of one release."
            )
        return cls(tuple(names), tuple(index for index, name in enumerate(names) if name not in things))

    def read_label_map(self, path: Path) -> dict[str, int]:
        """The class of each annotator's word that has one. An empty target keeps the word, and 'None' drops it."""
        rows = read_columns(path, "the map from labels to classes", ["class", "semantic_map_to"], delimiter=",")
        targets = {label: target or label for label, target in rows}
        if not set(self.names) & {target for label, target in targets.items() if label}:
            raise InputError(f"{path} maps no label to a class of top100.txt. Copy it from the dataset again.")
        return {label: self.names.index(target) for label, target in targets.items() if target in self.names}


class VertexLabels(NamedTuple):
    all_classes: Int[np.ndarray, "vertices 3"]
    """In the order of the objects in their file, padded with -1."""
    classes: Int[np.ndarray, "vertices"]
    """That of the smallest of those objects, the first on a tie."""
    instances: Int[np.ndarray, "vertices"]
    """That object's position in the file."""


def label_vertices(count: int, objects: list[AnnotatedObject], label_map: dict[str, int]) -> VertexLabels:
    """Each object of a listed class takes a free slot of its vertices. Its size is the number that had one."""
    owners = np.full((count, LABELS_PER_VERTEX), -1)
    filled = np.zeros(count, int)
    # The extra last entries are what the padding -1 selects.
    classes = np.array([*(label_map.get(label, -1) for label, _ in objects), -1])
    sizes = np.full(len(classes), np.inf)
    for index, (_, vertices) in enumerate(objects):
        if classes[index] >= 0:
            accepted = vertices[filled[vertices] < LABELS_PER_VERTEX]
            owners[accepted, filled[accepted]] = index
            filled[accepted] += 1
            sizes[index] = len(accepted)
    smallest = owners[np.arange(count), sizes[owners].argmin(axis=1)]
    return VertexLabels(classes[owners], classes[smallest], smallest)
