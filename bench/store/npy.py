"""NumPy's files, which may be damaged or hostile. A fault in one is a ValueError, and a pickle is never loaded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from bench.store.archives import opened_zip


def map_npy(path: Path) -> np.ndarray:
    """Mapping checks the header against the file's size before anything is allocated."""
    with _parsing():
        return _numbers(np.asarray(np.lib.format.open_memmap(path, mode="r")))


def read_npz(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    arrays = []
    with opened_zip(path) as zipped, _parsing():
        for name in names:
            if f"{name}.npy" not in zipped.namelist():
                raise ValueError(f"it has no {name}")
            with zipped.open(f"{name}.npy") as member:
                arrays.append(_numbers(np.lib.format.read_array(member, allow_pickle=False)))
    return arrays


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it holds values of type {array.dtype}")
    return array


@contextmanager
def _parsing() -> Iterator[None]:
    """The header is a Python literal, and NumPy lets the errors of Python's parser through."""
    try:
        with np.errstate(over="ignore"):
            yield
    except MemoryError, OverflowError:
        raise ValueError("its header promises more than fits in memory") from None
    except EOFError, SyntaxError, TokenError, TypeError, LookupError, RecursionError:
        raise ValueError("its header is damaged") from None
