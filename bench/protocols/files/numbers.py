"""Text files with a line of whole numbers for each point, and the ids by which they name classes."""

from pathlib import Path

import numpy as np
from jaxtyping import Int

from bench.datasets.dataset import PointTruth
from bench.metrics.semantic import restricted
from bench.store.files import atomic_write

_NYU40 = 40
_SCANNET_CATEGORIES = 1357
_ZERO, _NEWLINE = b"0\n"


def read_numbers(path: Path, points: int) -> Int[np.ndarray, "points columns"]:
    """Raises ValueError unless each of `points` has a line."""
    text = path.read_text(encoding="utf-8-sig").strip()
    # A mask has one digit a line, which needs no parser. A submission holds billions of such lines.
    codes = np.frombuffer(text.encode(), np.uint8)
    digits = codes[::2] - np.uint8(_ZERO)
    if (codes[1::2] == _NEWLINE).all() and (digits < 10).all():
        numbers = digits[:, None]
    else:
        numbers = whole_numbers(np.loadtxt(text.replace(",", " ").split("\n"), ndmin=2))
    if numbers.shape[1] == 2 and not numbers[:, 1].any():
        raise ValueError(f"its lines, such as '{text.split()[0]}', seem to have decimal commas")
    require_length(len(numbers), points)
    return numbers


def write_numbers(path: Path, numbers: Int[np.ndarray, "points *columns"]) -> None:
    # Each value is spelled once, in a table whose shorter entries NumPy pads with zero bytes.
    low = int(numbers.min())
    spellings = np.array([f"{value}".encode() for value in range(low, int(numbers.max()) + 1)])
    cells = spellings[numbers.reshape(len(numbers), -1) - low]
    endings = np.array([b","] * (cells.shape[1] - 1) + [b"\n"])
    with atomic_write(path) as file:
        file.write(np.strings.add(cells, endings).tobytes().replace(b"\0", b""))


def whole_numbers(values: np.ndarray) -> Int[np.ndarray, "..."]:
    if values.dtype.kind not in "iuf":
        raise ValueError(f"it holds values of type {values.dtype}")
    if len(odd := values[~(np.abs(values) < 2**31) | (values != np.round(values))]):
        raise ValueError(f"it holds {odd[0]}, which is not a whole number of a likely size")
    return values.astype(np.int64)


def require_length(length: int, points: int) -> None:
    if length != points:
        raise ValueError(f"it covers {length} points, but the scan has {points}")


def require_range(values: Int[np.ndarray, "..."], low: int, high: int, name: str) -> None:
    if len(invalid := values[(values < low) | (values > high)]):
        raise ValueError(f"it holds the {name} {invalid[0]}, which is outside {low} to {high}")


def to_ids(classes: Int[np.ndarray, "*n"], truth: PointTruth) -> Int[np.ndarray, "*n"]:
    """ScanNet calls a point without a class 0."""
    return np.array([*truth.class_ids, 0])[classes] if truth.class_ids else classes


def from_ids(ids: Int[np.ndarray, "*n"], truth: PointTruth) -> Int[np.ndarray, "*n"]:
    """ScanNet has categories beyond those that it scores. Their ids are valid, and become -1."""
    if not truth.class_ids:
        return checked_indices(ids, truth)
    require_range(ids, 0, _NYU40 if max(truth.class_ids) <= _NYU40 else _SCANNET_CATEGORIES, "id")
    return restricted(ids, truth.class_ids)


def checked_indices(classes: Int[np.ndarray, "*n"], truth: PointTruth) -> Int[np.ndarray, "*n"]:
    require_range(classes, no_class(truth), len(truth.class_names) - 1, "class index")
    return classes.astype(np.int64)


def no_class(truth: PointTruth) -> int:
    """The index for a point that got no class. ScanNet++ accepts no such point, so there it is the first class."""
    return 0 if is_scannetpp(truth) else -1


def is_scannetpp(truth: PointTruth) -> bool:
    return truth.all_classes is not None
