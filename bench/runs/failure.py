"""What went wrong in one part of a run, as plain data that a record can keep and a worker can send."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.errors import InputError
from bench.methods.external.process import logging_to
from bench.progress import note
from bench.store.files import atomic_write, safe_name


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    report: str
    """The traceback, and a job's log."""
    is_bad_input: bool = False

    @classmethod
    def of(cls, error: Exception) -> Failure:
        report = "".join(traceback.format_exception(error))
        return cls(type(error).__name__, str(error), report, isinstance(error, InputError))

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    def save(self, path: Path) -> None:
        """The fault may be a full disk, and the run must go on all the same."""
        try:
            with atomic_write(path) as file:
                file.write(self.report.encode(errors="backslashreplace"))
        except OSError as error:
            note(f"The traceback was not saved: {error}")


def attempt[T](work: Callable[[], T], run_folder: Path, name: str) -> T | Failure:
    """`name` is a scene's, or "training". It names the log of any command that the work runs."""
    try:
        with logging_to(run_folder / f"{safe_name(name)}.log"):
            return work()
    except Exception as error:
        return Failure.of(error)
