"""What in a folder is the cache's own. The folder may hold anything else too, so a name alone proves nothing."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import ZipFile

from bench.store.claims import claims, is_held
from bench.store.layout import CHECKPOINT, CLAIMS, COST, LOGS, PREPARED, TRAINING, WORKSPACES, lock_of

_HASH = "([0-9a-f]{32})"
_PARTIAL = rf"\.{_HASH}(?:\.{_HASH})?\.partial"

Listing = dict[str, os.stat_result]


@dataclass(frozen=True)
class Item:
    """What is removed as one."""

    paths: tuple[Path, ...]
    size: int
    last_used: float
    is_debris: bool
    entry: Path
    """The entry that it is, or is for, whose lock guards it. It need not exist."""
    entry_used: int | None
    """The entry's `use_stamp` when it was listed."""
    in_use: bool = False

    @property
    def stage(self) -> str:
        return self.paths[0].parent.name


def use_stamp(entry: Path) -> int | None:
    with suppress(FileNotFoundError):
        return entry.lstat().st_mtime_ns
    return None


def inventory(root: Path) -> list[Item]:
    """No link is followed or listed."""
    folders = _listed(root, folders=True)
    begun = {entry.parent for _, entries in claims(root) for entry in entries}
    stages = [root / name for name in folders if re.fullmatch("[a-z][a-z0-9_]*", name) and name != WORKSPACES]
    items = [item for stage in stages for item in _of_stage(stage, stage in begun)]
    if WORKSPACES in folders and TRAINING in folders:
        items += _workspaces(root)
    if CLAIMS in folders:
        items += _claims(root / CLAIMS)
    # Claims are read last. An entry that is claimed even later gets a new use stamp, which its removal checks.
    claimed = {entry for lock, entries in claims(root) if is_held(lock) for entry in entries}
    return [
        replace(item, in_use=item.entry in claimed or (item.is_debris and is_held(lock_of(item.entry))))
        for item in items
    ]


def _of_stage(folder: Path, was_begun: bool) -> Iterator[Item]:
    """A folder is a stage's if it holds an entry, or if a run has begun one in it."""
    files = _listed(folder)
    verdicts = {name: _has_cost(folder / name) for name in files if re.fullmatch(rf"{_HASH}\.npz", name)}
    if not was_begun and not any(verdicts.values()):
        return
    for name, status in files.items():
        if match := re.fullmatch(rf"{_HASH}\.(?:npz|lock)|{_PARTIAL}", name):
            entry = folder / f"{match[1] or match[2]}.npz"
            is_damaged_entry = name in verdicts and verdicts[name] is None and lock_of(entry).name in files
            is_orphaned_lock = name == lock_of(entry).name and not status.st_size and not os.path.lexists(entry)
            if verdicts.get(name) or is_damaged_entry or is_orphaned_lock or match[2]:
                yield Item(
                    (folder / name,), status.st_size, status.st_mtime, name != entry.name, entry, use_stamp(entry)
                )


def _has_cost(path: Path) -> bool | None:
    """None if it does not open."""
    with suppress(Exception), ZipFile(path) as archive:  # Damage has many errors.
        return COST in archive.namelist()
    return None


def _workspaces(root: Path) -> Iterator[Item]:
    folder = root / WORKSPACES
    present = _listed(folder, folders=True)
    matches = (re.fullmatch(rf"{_HASH}\.for-{_HASH}", name) for name in _listed(folder))
    marks = {match[1]: match for match in matches if match}
    for name, mark in marks.items():
        entry = root / TRAINING / f"{mark[2]}.npz"
        paths = (*[folder / name] * (name in present), folder / mark[0])
        yield _together(paths, name not in present or entry.is_file(), entry)
    # Without a mark, nothing tells whether its training was finished.
    for name in (name for name in present if name not in marks and re.fullmatch(_HASH, name)):
        inside = {path.name for path in (folder / name).glob("[!.]*")}
        if {CHECKPOINT, LOGS} <= inside <= {CHECKPOINT, LOGS, PREPARED}:
            yield _together((folder / name,), False, root / TRAINING / f"{name}.npz")


def _claims(folder: Path) -> Iterator[Item]:
    names = [name for name in _listed(folder) if re.fullmatch(rf"{_HASH}\.(txt|lock)", name)]
    for stem in {Path(name).stem for name in names}:
        yield _together(tuple(folder / name for name in names if name.startswith(stem)), True, folder / f"{stem}.npz")


def _together(paths: tuple[Path, ...], is_debris: bool, entry: Path) -> Item:
    beside = (status for path in paths for status in _status(path))
    inside = (status for path in paths for folder, _, _ in os.walk(path) for status in _listed(Path(folder)).values())
    statuses = [*beside, *inside]
    size = sum(status.st_size for status in statuses if not stat.S_ISDIR(status.st_mode))
    last_used = max((status.st_mtime for status in statuses), default=0)
    return Item(paths, size, last_used, is_debris, entry, use_stamp(entry))


def _listed(folder: Path, folders: bool = False) -> Listing:
    """Its plain files, or its folders. Nothing if it is gone, or closed to us."""
    is_wanted = stat.S_ISDIR if folders else stat.S_ISREG
    with suppress(OSError):
        found = ((path.name, status) for path in sorted(folder.iterdir()) for status in _status(path))
        return {name: status for name, status in found if is_wanted(status.st_mode)}
    return {}


def _status(path: Path) -> Iterator[os.stat_result]:
    """Nothing if a run has removed it meanwhile."""
    with suppress(FileNotFoundError):
        yield path.lstat()
