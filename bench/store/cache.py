"""The stage cache: one npz file of arrays for each piece of work, named by the hash of all that it depends on."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
from filelock import FileLock, Timeout

from bench.errors import InputError
from bench.progress import note
from bench.store.claims import Claim
from bench.store.cost import Cost, measure
from bench.store.digest import digest
from bench.store.files import make_folder
from bench.store.layout import COST, TRAINING, WORKSPACES, cache_folder, lock_of
from bench.store.npz import Arrays, read_arrays, write_arrays
from bench.store.seals import is_whole
from bench.store.space import NO_ROOM, needing_room

_QUIET_WAIT_SECONDS = 5


@dataclass(frozen=True)
class Entry:
    key: str
    """Stands for the content in the keys of later stages."""
    path: Path
    cost: Cost

    def load(self) -> dict[str, np.ndarray]:
        try:
            return read_arrays(self.path)
        except FileNotFoundError:
            raise OSError(f"{self.path} was deleted from the cache during the run. Run the command again.") from None


class Cache:
    """While this object lives, pruning spares the entries that it has given out."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_folder()
        if not os.path.isdir(self.root):  # noqa: PTH112 (it never raises)
            make_folder(self.root, "Set BENCH_CACHE to another folder.")

    def entry(self, stage: str, inputs: object, compute: Callable[[], Arrays]) -> Entry:
        """The result of `compute`, which must depend on `inputs` alone. They include the stage's version."""
        path = self.root / stage / f"{digest(stage, inputs)}.npz"
        with ExitStack() as held:
            try:
                with self._writing(path):
                    held.enter_context(_locked(path))
                    self._claim.add(path)
                    if stage == TRAINING:
                        self._mark(self.workspace(inputs), path)
            except InputError, OSError:
                # A cache that is read-only, full or another user's still serves what it has.
                if found := _reused(path):
                    return found
                raise
            if found := _reused(path):
                return found
            arrays, cost = measure(compute)
            with self._writing(path):
                write_arrays(path, arrays, {COST: json.dumps(asdict(cost))})
            with ZipFile(path) as archive:
                return Entry(_content_key(path, archive), path, cost)

    def workspace(self, inputs: object) -> Path:
        """Where the `training` entry of these inputs keeps its checkpoints and logs."""
        return self.root / WORKSPACES / digest(inputs)

    @cached_property
    def _claim(self) -> Claim:
        return Claim(self.root)

    @staticmethod
    def _mark(workspace: Path, entry: Path) -> None:
        workspace.parent.mkdir(exist_ok=True)
        workspace.with_suffix(f".for-{entry.stem}").touch()

    @contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            with needing_room(self.root, "Make room, as with `bench cache prune --max-size`, or set BENCH_CACHE"):
                yield
        except OSError as error:
            if error.errno in NO_ROOM:
                raise
            raise InputError(
                f"The cache lacks a result, and cannot write to {error.filename or path} ({error.strerror}). "
                "Set BENCH_CACHE to a folder of your own, or ask its owner for the right to write there."
            ) from None


class ClosedCache(Cache):
    """Gives what it has, and computes nothing."""

    def entry(self, stage: str, inputs: object, compute: Callable[[], Arrays]) -> Entry:
        return super().entry(stage, inputs, lambda: self.on_miss(stage, compute))

    def on_miss(self, stage: str, compute: Callable[[], Arrays]) -> Arrays:
        raise LookupError(f"The cache lacks {stage}.")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for throwaway runs, which meanwhile use an empty cache in it, so that they compute every stage."""
    from unittest.mock import patch

    with TemporaryDirectory(prefix="splatbench-") as folder, patch.dict(os.environ, BENCH_CACHE=f"{folder}/cache"):
        yield Path(folder)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A second run that needs the same entry waits for the first, then reuses its work."""
    lock = FileLock(lock_of(path))
    try:
        lock.acquire(_QUIET_WAIT_SECONDS)
    except Timeout:
        note(f"Waiting for another run, which is making the same {path.parent.name}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _reused(path: Path) -> Entry | None:
    """None if it is absent or damaged."""
    with suppress(OSError):
        os.utime(path)  # Its last use.
    # Damage fails in whichever of zipfile's parsers and decompressors meets it first.
    with suppress(Exception), path.open("rb") as file, ZipFile(file) as archive:
        if is_whole(file, archive):
            cost = Cost(**json.loads(archive.read(COST)))
            return Entry(_content_key(path, archive), path, replace(cost, cached=True))
    return None


def _content_key(path: Path, archive: ZipFile) -> str:
    """Made again, on a GPU or another CPU, an entry may differ, and what was built on the first would not fit it.

    What was built on an entry without a seal is keyed by its name alone.
    """
    checksums = [(member.filename, member.CRC) for member in archive.infolist() if member.filename != COST]
    return digest(path.stem, checksums) if archive.comment else path.stem
