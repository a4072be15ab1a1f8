"""Reading and unpacking zip files that may be damaged or hostile, and moving the result into place."""

import os
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PureWindowsPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from bench.errors import InputError, abridged
from bench.progress import track
from bench.store.space import MEGABYTE, megabytes, require_space

MAX_ENTRIES = 100_000
_MAX_RATIO = 100
_ALLOWANCE = 100 * MEGABYTE

# zipfile reports encryption and unknown compression as RuntimeError, and undecodable names as ValueError.
_DAMAGE = (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error)


class BadArchiveError(InputError):
    """The fault is in the archive, so trying again with the same file cannot help. The message is only the cause."""


def expansion_limit(size: int) -> int:
    """What a compressed file of `size` bytes may become in memory."""
    return _ALLOWANCE + _MAX_RATIO * size


@contextmanager
def opened_zip(path: Path) -> Iterator[ZipFile]:
    """A zip whose entries fit in memory. Damage that is met inside the block is a ValueError."""
    try:
        with ZipFile(path) as zipped:
            _require_within(zipped.infolist(), expansion_limit(path.stat().st_size))
            yield zipped
    except (*_DAMAGE, BadArchiveError) as error:
        raise ValueError(str(error) or "it is truncated") from None


def unpack(archive: Path, folder: Path, limit: int) -> None:
    """Write the archive's files, at most `limit` bytes in all, into `folder`, which is new and not yet in use."""
    try:
        with ZipFile(archive) as zipped:
            files = _checked_files(zipped.infolist(), limit)
            require_space(folder, sum(entry.file_size for entry in files.values()))
            for name in track(files, "Unpacking"):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the size that an entry declares, and then compares its checksum.
                with zipped.open(files[name]) as source, (folder / name).open("xb") as target:
                    shutil.copyfileobj(source, target)
    except (FileExistsError, NotADirectoryError) as error:
        raise BadArchiveError(f"two of its entries claim {os.path.relpath(error.filename, folder)}") from error
    except _DAMAGE as error:
        raise BadArchiveError(f"it is damaged or not a zip file ({error})") from error


def _require_within(entries: Sequence[ZipInfo], limit: int) -> None:
    if len(entries) > MAX_ENTRIES:
        raise BadArchiveError(f"it has {len(entries):,} entries, over the limit of {MAX_ENTRIES:,}")
    if (size := sum(entry.file_size for entry in entries)) > limit:
        raise BadArchiveError(f"it unpacks to {megabytes(size)}, over the limit of {megabytes(limit)}")
    # zipfile expands a block of bzip2 or LZMA whole, whatever size its entry declares.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise BadArchiveError("it is not compressed with deflate, the usual method of zip files")


def _checked_files(entries: Sequence[ZipInfo], limit: int) -> dict[Path, ZipInfo]:
    _require_within(entries, limit)
    files: dict[Path, ZipInfo] = {}
    for entry in entries:
        name = PureWindowsPath(entry.filename)  # The stricter reading: either slash separates, and drives count.
        if name.root or ".." in name.parts or ":" in entry.filename:
            raise BadArchiveError(f"its entry {entry.filename!r} could lead outside the folder")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise BadArchiveError(f"its entry {entry.filename!r} is a link or a device")
        is_litter = any(part == "__MACOSX" or part.startswith(".") for part in name.parts)
        if is_litter or not name.parts or entry.filename.endswith(("/", "\\")):
            continue
        if files.setdefault(Path(*name.parts), entry) is not entry:
            raise BadArchiveError(f"two of its entries claim {entry.filename}")
    return files


def require_vacant(folder: Path, names: Iterable[str]) -> None:
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder} already has {abridged(taken)}, and nothing is overwritten. "
            "Move that away, or choose another folder with --data."
        )


def move_into(folder: Path, paths: Sequence[Path]) -> None:
    """Move all of `paths`, in their order, or none. They must be on the disk of `folder`."""
    require_vacant(folder, (path.name for path in paths))
    with ExitStack() as undo:
        for path in paths:
            undo.callback(path.rename(folder / path.name).rename, path)
        undo.pop_all()
