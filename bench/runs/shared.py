"""Large files that many runs in one folder have in common, written once."""

import shutil
from collections.abc import Callable
from pathlib import Path

from bench.store.digest import digest

_FOLDER = ".shared"


def write_shared(path: Path, out: Path, identity: object, write: Callable[[Path], None]) -> None:
    """`path` becomes a hard link, so each run's folder stays whole when it is moved or the others are deleted."""
    original = out / _FOLDER / f"{digest(identity)}{path.suffix}"
    if not original.is_file():
        write(original)
        original.chmod(0o444)  # An edit in place would reach every run.
    try:
        path.hardlink_to(original)
    except OSError:  # Some file systems have no links.
        shutil.copyfile(original, path)
