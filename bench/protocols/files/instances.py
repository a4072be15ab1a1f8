"""Submissions of instances: a list for each scene, whose lines name a mask file, a class and a confidence."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
from jaxtyping import Int
from pydantic import BaseModel

from bench.datasets.dataset import PointTruth
from bench.errors import InputError
from bench.metrics.instances import PredictedInstance
from bench.protocols.files import numbers
from bench.protocols.files.folder import Predictions
from bench.scene.json_files import read_json
from bench.store.files import atomic_write, safe_name

Members = Int[np.ndarray, "members"]


class _Runs(BaseModel):
    """ScanNet++'s form of a mask."""

    length: int
    counts: str
    """Pairs of a start, counted from 1, and a length."""


def write_instances(folder: Path, scene: str, truth: PointTruth, instances: Iterable[PredictedInstance]) -> None:
    lines = []
    for number, (members, label, score) in enumerate(instances):
        mask = np.zeros(len(truth.classes), np.int8)
        mask[members] = 1
        # The official scorers split a line at its spaces.
        path = f"predicted_masks/{safe_name(scene).replace(' ', '%20')}_{number:03}"
        path += ".json" if numbers.is_scannetpp(truth) else ".txt"
        (_write_runs if numbers.is_scannetpp(truth) else numbers.write_numbers)(folder / path, mask)
        lines.append(f"{path} {numbers.to_ids(np.array(label), truth)} {float(score)!r}\n")
    with atomic_write(folder / f"{safe_name(scene)}.txt") as file:
        file.write("".join(lines).encode())


def read_instances(predictions: Predictions, scene: str, truth: PointTruth) -> Iterator[PredictedInstance]:
    """The list is checked at once. Its masks are read one at a time, as they are asked for."""
    path = predictions.find(predictions.root, f"{safe_name(scene)}.txt")
    if not path:
        raise predictions.missing(scene, f"{safe_name(scene)}.txt")
    listed: dict[Path, tuple[int, float]] = {}
    with predictions.reading(path, "a line for each instance, with its mask's path, its class and its confidence"):
        for line in filter(None, map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())):
            name, label, score = _parse(line, truth)
            if (mask := _mask_file(predictions, path, name)) in listed:
                raise ValueError(f"it lists {name} more than once")
            listed[mask] = label, score
    points = len(truth.classes)
    return (PredictedInstance(_read_mask(predictions, mask, points), *rest) for mask, rest in listed.items())


def _parse(line: str, truth: PointTruth) -> tuple[str, int, float]:
    if len(fields := line.rsplit(maxsplit=2)) != 3 or not math.isfinite(float(fields[2])):
        raise ValueError(f"it has the line {line[:80]!r}")
    label = numbers.from_ids(numbers.whole_numbers(np.array([float(fields[1])])), truth)
    return fields[0], int(label[0]), float(fields[2])


def _mask_file(predictions: Predictions, listing: Path, name: str) -> Path:
    outside = InputError(
        f"{listing} names the mask {name}, which is outside {predictions.root}. "
        "Put the masks in that folder, and give their paths relative to it."
    )
    relative = PureWindowsPath(name)  # It takes either kind of slash.
    if relative.anchor or ".." in relative.parts:
        raise outside
    path: Path | None = predictions.root
    for part in relative.parts:
        path = predictions.find(path, part)
    if not path or not path.is_file():
        raise InputError(f"{listing} names the mask {name}, which is missing. Add it, or remove its line.")
    if not path.resolve().is_relative_to(predictions.root.resolve()):
        raise outside
    return path


def _read_mask(predictions: Predictions, path: Path, points: int) -> Members:
    if path.suffix.lower() == ".json":
        with predictions.reading(path, "pairs of a start, counted from 1, and a length"):
            return _decode(read_json(path, _Runs, "a run-length mask"), points)
    with predictions.reading(path, "a line for each point, with a whole number that is 0 outside the mask"):
        mask = numbers.read_numbers(path, points)
        if mask.shape[1] != 1:
            raise ValueError(f"it has {mask.shape[1]} numbers on a line")
        return np.flatnonzero(mask != 0)


def _decode(runs: _Runs, points: int) -> Members:
    numbers.require_length(runs.length, points)
    counts = np.array(runs.counts.split(), np.int64)
    if len(counts) % 2:
        raise ValueError("its last start has no length")
    numbers.require_range(counts, 0, points, "count")
    starts, stops = counts[::2] - 1, counts[::2] - 1 + counts[1::2]
    if (starts < 0).any() or (stops > points).any():
        raise ValueError(f"a run leaves the points 1 to {points}")
    edges = np.bincount(starts, minlength=points + 1) - np.bincount(stops, minlength=points + 1)
    return np.flatnonzero(edges.cumsum() > 0)


def _write_runs(path: Path, mask: Int[np.ndarray, "points"]) -> None:
    counts = np.flatnonzero(np.diff(mask, prepend=0, append=0)) + 1
    counts[1::2] -= counts[::2]
    with atomic_write(path) as file:
        file.write(json.dumps({"length": len(mask), "counts": " ".join(map(str, counts.tolist()))}).encode())
