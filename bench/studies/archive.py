"""Reading a folder of records, and packing many into one small file."""

import lzma
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from bench.errors import InputError
from bench.runs.record import Record, load_record
from bench.store.archives import expansion_limit
from bench.store.files import atomic_write, make_folder, user_path
from bench.store.space import megabytes

_PACK = ".jsonl.xz"


def load_records(out: Path | str) -> list[Record]:
    """Every record at any depth under `out`, oldest first: in runs' folders, in bare .json files and in packs."""
    folder = user_path(out)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of records. Run something first, or name the folder with --out.")
    return sorted(_records_under(folder), key=lambda record: record.created)


def pack_records(records: Sequence[Record], path: Path | str) -> None:
    """One record a line. They repeat each other so much that together they shrink far more than one by one."""
    path = user_path(path)
    if not path.name.endswith(_PACK) or path.exists():
        raise InputError(f"Cannot pack into {path}. Name a new file that ends in {_PACK}.")
    if not records:
        raise InputError("There is no record to pack. Name their folder with --out.")
    text = "".join(f"{record.model_dump_json()}\n" for record in records).encode()
    packed = lzma.compress(text)
    if len(text) > expansion_limit(len(packed)):
        raise InputError(f"A pack of these {megabytes(len(text))} of records could not be read. Pack fewer at a time.")
    make_folder(path.parent, "Name a file in another folder.")
    with atomic_write(path) as file:
        file.write(packed)


def _records_under(folder: Path) -> Iterator[Record]:
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        # A run that is under way, or was killed, has its folders but no record.
        if "record.json" in names or {"scenes", "predictions", "training"} & set(folders):
            folders.clear()
            if "record.json" in names:
                yield load_record(here)
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (here / name for name in sorted(names) if not name.startswith(".")):
            if path.name.endswith(_PACK):
                yield from _unpacked(path)
            elif path.suffix == ".json" and b'"protocol"' in path.read_bytes():  # Other JSON may lie there too.
                yield load_record(path).model_copy(update={"folder": None})


def _unpacked(path: Path) -> list[Record]:
    try:
        limit = expansion_limit(path.stat().st_size)
        with lzma.open(path) as file:
            # Seeking expands without keeping.
            if file.seek(limit + 1) > limit:
                raise InputError(f"{path} expands to over {megabytes(limit)}, so it is no pack. Move it away.")
            file.seek(0)
            # A folder that the pack named would be written to.
            return [Record.model_validate_json(line).model_copy(update={"folder": None}) for line in file]
    except (OSError, EOFError, MemoryError, lzma.LZMAError, ValidationError) as error:
        raise InputError(f"{path} is damaged, or not a pack of records. Copy it again, or move it away.") from error
