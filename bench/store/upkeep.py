"""What the cache holds, and pruning it. Both are safe beside running runs."""

import math
import os
import shutil
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from bench.errors import InputError, unknown_name
from bench.store.amounts import as_bytes, as_seconds
from bench.store.inventory import Item, inventory, use_stamp
from bench.store.layout import cache_folder, lock_of
from bench.store.space import free_space


class Share(BaseModel):
    entries: int
    size: int
    """In bytes, as are all sizes."""
    last_used: datetime | None


class Contents(BaseModel):
    folder: Path
    size: int
    stages: dict[str, Share]
    """Under `workspaces` are the checkpoints of unfinished trainings."""
    debris: Share
    """What killed runs and finished trainings have left behind."""


class Usage(Contents):
    free: int


class Pruned(Contents):
    """The contents are those that were removed, or in a dry run would be."""

    dry_run: bool
    remaining: int
    """The size of the rest."""
    in_use: int
    """How many entries were spared for the sake of a running run."""
    errors: list[str]


def cache_usage() -> Usage:
    """The entries, size and last use of each stage."""
    root = _existing_or_absent(cache_folder())
    return Usage(**dict(_contents(root, _settled(root))), free=free_space(root))


def prune_cache(
    *,
    older_than: timedelta | str | None = None,
    max_size: int | str | None = None,
    stages: Sequence[str] | str = (),
    everything: bool = False,
    dry_run: bool = False,
) -> Pruned:
    """Remove debris, and the entries that the arguments ask for. They are the options of `bench cache prune`."""
    has_limit = older_than is not None or max_size is not None
    if everything and has_limit:
        raise InputError("--all leaves nothing for --older-than or --max-size to keep. Give one or the other.")
    root, stages = _existing_or_absent(cache_folder()), [stages] if isinstance(stages, str) else stages
    oldest = -math.inf if older_than is None else time.time() - as_seconds(older_than)
    oldest = math.inf if everything or (stages and not has_limit) else oldest
    room = math.inf if max_size is None else as_bytes(max_size)

    items = _settled(root)
    known = sorted({item.stage for item in items if not item.is_debris})
    for stage in stages:
        if known and stage not in known and not (stage.isidentifier() and (root / stage).is_dir()):
            raise unknown_name("stage", stage, known)
    chosen = [item for item in items if not item.is_debris and (not stages or item.stage in stages)]
    excess = sum(item.size for item in chosen) - room

    removed, errors, in_use = [], [], 0
    for item in (*(item for item in items if item.is_debris), *sorted(chosen, key=lambda item: item.last_used)):
        if not (item.is_debris or item.last_used < oldest or excess > 0):
            break
        try:
            if item.in_use or not (dry_run or _remove(item)):
                in_use += not item.is_debris
                continue
        except OSError as error:
            errors.append(f"Cannot remove {item.paths[0]} ({error.strerror or error}).")
            continue
        removed.append(item)
        excess -= 0 if item.is_debris else item.size
    gone = _contents(root, removed)
    remaining = sum(item.size for item in items) - gone.size
    return Pruned(**dict(gone), dry_run=dry_run, remaining=remaining, in_use=in_use, errors=errors)


def _existing_or_absent(root: Path) -> Path:
    if os.path.lexists(root) and not (root.is_dir() and os.access(root, os.R_OK | os.X_OK)):
        raise InputError(f"The cache {root} is not a folder that can be read. Set BENCH_CACHE to one.")
    return root


def _settled(root: Path) -> list[Item]:
    """All but the files that a running run is still at work on."""
    return [item for item in inventory(root) if not (item.is_debris and item.in_use)]


def _remove(item: Item) -> bool:
    """False if a run has come to use it."""
    lock = lock_of(item.entry)
    try:
        with FileLock(lock, timeout=0):
            if use_stamp(item.entry) != item.entry_used:
                return False
            for path in item.paths:
                if path.is_dir():
                    shutil.rmtree(path)
                elif path != lock:
                    path.unlink(missing_ok=True)
            # Last, and while it is held. A run that is waiting for it finds it gone, and makes another.
            if not item.entry.exists():
                lock.unlink()
    except Timeout:
        return False
    return True


def _contents(root: Path, items: Sequence[Item]) -> Contents:
    kept = [item for item in items if not item.is_debris]
    names = sorted({item.stage for item in kept})
    return Contents(
        folder=root,
        size=sum(item.size for item in items),
        stages={name: _share([item for item in kept if item.stage == name]) for name in names},
        debris=_share([item for item in items if item.is_debris]),
    )


def _share(items: Sequence[Item]) -> Share:
    uses = (datetime.fromtimestamp(int(item.last_used), UTC) for item in items)
    return Share(entries=len(items), size=sum(item.size for item in items), last_used=max(uses, default=None))
