"""The entries that runs are using, which pruning must spare. The system ends a claim with its process."""

import uuid
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from bench.store.layout import CLAIMS, lock_of


class Claim:
    """Lasts as long as this object."""

    def __init__(self, root: Path) -> None:
        self._path, self._entries = root / CLAIMS / f"{uuid.uuid4().hex}.txt", set[Path]()
        lock = FileLock(lock_of(self._path), thread_local=False)
        lock.acquire()
        weakref.finalize(self, _end, self._path, lock)

    def add(self, entry: Path) -> None:
        if entry not in self._entries:
            self._path.parent.mkdir(exist_ok=True)  # The cache may have been deleted meanwhile.
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"{entry.parent.name}/{entry.name}\n")
            self._entries.add(entry)


def _end(path: Path, lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        path.unlink(missing_ok=True)
        lock_of(path).unlink()


def claims(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """The lock of each, with its entries in the order of their first use. Those of killed runs come too."""
    for path in (root / CLAIMS).glob("*.txt"):
        with suppress(OSError, UnicodeError):
            yield lock_of(path), [root / line for line in path.read_text(encoding="utf-8").splitlines()]


def is_held(lock: Path) -> bool:
    """One that we may not try counts as held."""
    try:
        if lock.exists():
            with FileLock(lock, timeout=0):
                pass
    except OSError:
        return True
    return False
