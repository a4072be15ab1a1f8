"""Raw rooms: a text file of points for each object."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from bench.datasets.scans.files import entries, reading
from bench.errors import InputError
from bench.scene.points import PointCloud

CLASS_NAMES = (
    "ceiling",
    "floor",
    "wall",
    "beam",
    "column",
    "window",
    "door",
    "table",
    "chair",
    "sofa",
    "bookcase",
    "board",
    "clutter",
)
_COLUMNS = 6
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")


class Room(NamedTuple):
    points: PointCloud
    classes: Int[np.ndarray, "points"]
    instances: Int[np.ndarray, "points"]


def read_room(folder: Path) -> Room:
    # String order, not natural order: it is the order of the points in Pointcept's folders and predictions.
    files = sorted((path for path in entries(folder / "Annotations") if path.suffix.lower() == ".txt"), key=str)
    if not files:
        raise InputError(f"{folder / 'Annotations'} holds no objects. Unpack the dataset again.")
    objects = [_read_object(path) for path in files]
    table = np.concatenate(objects)
    instances = np.repeat(np.arange(len(files)), [len(rows) for rows in objects])
    classes = np.array([_class_of(path) for path in files])
    return Room(PointCloud(table[:, :3].copy(), table[:, 3:].astype(np.uint8)), classes[instances], instances)


def _class_of(path: Path) -> int:
    name = path.stem.partition("_")[0].lower()
    return CLASS_NAMES.index(name if name in CLASS_NAMES else "clutter")


def _read_object(path: Path) -> Float[np.ndarray, "points 6"]:
    with reading(path, "rows of x y z r g b"):
        text = path.read_text(encoding="utf-8-sig")
        if not text.strip():
            raise ValueError("it is empty")
        lines = text.split("\n")
        rows = np.loadtxt(map(_repaired, lines) if _CONTROL.search(text) else lines, ndmin=2)
        if rows.shape[1] != _COLUMNS or not np.isfinite(rows).all():
            raise ValueError(f"each row must have {_COLUMNS} finite numbers")
    return rows


def _repaired(line: str) -> str:
    """The released files have a few control bytes, some in place of a space and some in place of a digit."""
    separated = _CONTROL.sub(" ", line)
    return separated if len(separated.split()) <= _COLUMNS else _CONTROL.sub("0", line)
