"""Arrays as npz files, in which nothing is ever pickled."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from bench.store.files import atomic_write
from bench.store.layout import COST
from bench.store.seals import BLANK_SEAL, seal

Arrays = Mapping[str, np.ndarray]

_SAMPLE = 2**14
_WORTHWHILE = 0.8


def write_arrays(path: Path, arrays: Arrays, texts: Mapping[str, str] | None = None) -> None:
    with atomic_write(path) as file:
        with ZipFile(file, "w", compresslevel=1) as archive:
            archive.comment = BLANK_SEAL
            for name, array in arrays.items():
                archive.compression = ZIP_DEFLATED if _shrinks(np.asarray(array)) else ZIP_STORED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            for name, text in (texts or {}).items():
                archive.writestr(name, text)
        seal(file)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as archive:
        return {name: archive[name] for name in archive.files if name != COST}


def _shrinks(array: np.ndarray) -> bool:
    """Labels shrink many times over. Fitted numbers hardly do, and would take most of a cached run to unpack."""
    start = max(0, (array.size - _SAMPLE) // 2)
    sample = array.flat[start : start + _SAMPLE].tobytes()
    return len(zlib.compress(sample, 1)) < _WORTHWHILE * len(sample)
