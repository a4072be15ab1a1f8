"""The stage cache: one npz file of arrays for each piece of work, named by the hash of all that it depends on."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from bench.store.cost import Cost, measure
from bench.store.digest import digest
from bench.store.files import atomic_write, make_folder, user_path

Arrays = Mapping[str, np.ndarray]

_COST = "cost.json"


def write_arrays(path: Path, arrays: Arrays, texts: Mapping[str, str] | None = None) -> None:
    """An npz file, lightly compressed, in which nothing is ever pickled."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        for name, text in (texts or {}).items():
            archive.writestr(name, text)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as archive:
        return {name: archive[name] for name in archive.files if name != _COST}


@dataclass(frozen=True)
class Entry:
    key: str
    """Stands for the content in the keys of later stages."""
    path: Path
    cost: Cost

    def load(self) -> dict[str, np.ndarray]:
        return read_arrays(self.path)


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or user_path(os.environ.get("BENCH_CACHE") or user_cache_path("splatbench"))
        make_folder(self.root, "Set BENCH_CACHE to another folder.")

    def entry(self, stage: str, inputs: object, compute: Callable[[], Arrays]) -> Entry:
        """The result of `compute`, which must depend on `inputs` alone. They include the stage's version."""
        key = digest(stage, inputs)
        path = self.root / stage / f"{key}.npz"
        path.parent.mkdir(exist_ok=True)
        # A second run that needs the same entry waits for the first, then reuses its work.
        with FileLock(path.with_suffix(".lock")):
            if cost := _cost_if_intact(path):
                return Entry(key, path, replace(cost, cached=True))
            arrays, cost = measure(compute)
            write_arrays(path, arrays, {_COST: json.dumps(asdict(cost))})
        return Entry(key, path, cost)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for throwaway runs, which meanwhile use an empty cache in it, so that they compute every stage."""
    from unittest.mock import patch

    with TemporaryDirectory(prefix="splatbench-") as folder, patch.dict(os.environ, BENCH_CACHE=f"{folder}/cache"):
        yield Path(folder)


def _cost_if_intact(path: Path) -> Cost | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return None if archive.testzip() else Cost(**json.loads(archive.read(_COST)))
    except (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error):
        return None
