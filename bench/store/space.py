"""Room on the disk."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.errors import InputError

MEGABYTE = 10**6
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class NoRoomError(OSError):
    """A full disk, a spent quota or a limit on the size of files. Its `errno` tells which."""

    def __str__(self) -> str:
        return str(self.strerror)


def megabytes(size: int) -> str:
    return f"{size / MEGABYTE:,.0f} MB"


def require_space(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{folder} needs {megabytes(size)}, but its disk has {megabytes(free)} free. "
            "Make room, or choose a folder on another disk."
        )


def free_space(path: Path) -> int:
    """On the disk where `path` is, or would be."""
    return shutil.disk_usage(nearest_existing(path)).free


def nearest_existing(path: Path) -> Path:
    return next(filter(os.path.exists, (path, *path.absolute().parents)))


@contextmanager
def needing_room(place: Path, remedy: str = "Make room on that disk") -> Iterator[None]:
    """The system's error for a failed write names no file, so it does not tell which of a run's disks is full."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM or not Path(error.filename or place).absolute().is_relative_to(place.absolute()):
            raise
        message = f"No room in {place} ({os.strerror(error.errno)}). {remedy}, then run the command again."
        raise NoRoomError(error.errno, message, str(place)) from None
