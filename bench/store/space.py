"""Room on the disk."""

import shutil
from pathlib import Path

from bench.errors import InputError

MEGABYTE = 10**6


def megabytes(size: int) -> str:
    return f"{size / MEGABYTE:,.0f} MB"


def require_space(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{folder} needs {megabytes(size)}, but its disk has {megabytes(free)} free. "
            "Make room, or choose a folder on another disk."
        )
