"""A checksum of a whole zip file, in its comment. It finds damage without unpacking anything."""

import os
import zlib
from typing import BinaryIO
from zipfile import ZipFile

BLANK_SEAL = b"crc32 00000000"

_CHUNK = 2**20


def seal(file: BinaryIO) -> None:
    """`file` is a finished zip file whose comment is `BLANK_SEAL`."""
    file.write(_due_seal(file))


def is_whole(file: BinaryIO, archive: ZipFile) -> bool:
    if archive.comment:
        return _due_seal(file) == archive.comment
    # Members' own checksums leave out the index, where a flipped bit can hide one behind another's name or comment.
    members = archive.infolist()
    is_listed = len(set(archive.namelist())) == len(members) and not any(member.comment for member in members)
    return is_listed and archive.testzip() is None


def _due_seal(file: BinaryIO) -> bytes:
    """Leaves the file at the start of its seal."""
    length, checksum = file.seek(-len(BLANK_SEAL), os.SEEK_END), 0
    file.seek(0)
    for start in range(0, length, _CHUNK):
        checksum = zlib.crc32(file.read(min(_CHUNK, length - start)), checksum)
    return b"crc32 %08x" % checksum
