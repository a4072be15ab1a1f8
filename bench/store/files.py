"""Writing files whole or not at all, and naming them after users' text."""

import os
import re
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from bench.errors import InputError
from bench.store.space import needing_room


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    # Its name tells whose it is if the process is killed, and is never too long for a file system.
    partial = path.with_name(f".{path.stem[:32]}.{uuid.uuid4().hex}.partial")
    with needing_room(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def user_path(path: Path | str) -> Path:
    """With ~ expanded. An unknown ~user stays as it is, to be reported as a path that does not exist."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def make_folder(folder: Path, remedy: str) -> None:
    """Make it if need be, and refuse one that cannot be written to before any work is done for it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder} ({error.strerror}). {remedy}") from None


def plain_name(name: str) -> str:
    """The same for names that differ only in case, spacing or Unicode form, as copies between systems do."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def safe_name(text: str) -> str:
    """`text` as one path component, unchanged but for %XX escapes where a file system would misread it."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^\.|[. ]$', lambda match: f"%{ord(match[0]):02X}", text) or "%"
