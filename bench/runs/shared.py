"""Large files that many runs in one folder have in common, written once."""

from collections.abc import Callable
from pathlib import Path

from bench.store.digest import digest

_FOLDER = ".shared"


def write_once(path: Path, out: Path | None, content: object, write: Callable[[Path], None]) -> None:
    """With `out`, `path` is a hard link, so each run's folder stays whole when it is moved or others are deleted."""
    if out is None:
        write(path)
        return
    original = out / _FOLDER / f"{digest(content)}{path.suffix}"
    try:
        if not original.is_file():
            write(original)
            original.chmod(0o444)  # An edit in place would reach every run.
        path.hardlink_to(original)
    except OSError:  # Some file systems have no links, and the shared folder may be another user's.
        write(path)
