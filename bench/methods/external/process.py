"""Running the command on a folder of files, with a time-out and a log."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.store.cache import Arrays
from bench.store.files import user_path

FORMAT = 1

_log: ContextVar[Path | None] = ContextVar("log", default=None)


class CommandError(Exception):
    """The command crashed, ran out of time or left no usable answer."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Where a command that is run inside this block writes its output."""
    token = _log.set(path)
    try:
        yield
    finally:
        _log.reset(token)


@contextmanager
def exchange() -> Iterator[Path]:
    with TemporaryDirectory(prefix="splatbench-", ignore_cleanup_errors=True) as folder:
        Path(folder, "output").mkdir()
        yield Path(folder)


def call(argv: list[str], folder: Path, request: Mapping[str, Any], timeout: float) -> Arrays:
    """Returns the log, for the result to keep."""
    (folder / "request.json").write_text(json.dumps({"format": FORMAT, **request}, indent=1), encoding="utf-8")
    words = argv if any("{folder}" in word for word in argv) else [*argv, "{folder}"]
    program, *arguments = (word.replace("{folder}", str(folder)) for word in words)
    program = str(user_path(program)) if program.startswith("~") else program
    log = _log.get() or folder / "log.txt"
    with log.open("wb") as file:
        process = subprocess.Popen(
            [program, *arguments], stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise CommandError(f"The command was stopped at its time-out of {timeout:g} s. See {log.name}.") from None
    finally:
        # Its workers would otherwise outlive it, and keep the GPU.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if status:
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise CommandError(f"The command {ending}. See {log.name}.")
    return {"log": np.fromfile(log, np.uint8)}


def restore_log(arrays: Arrays) -> None:
    """A run that reuses a result gets the log of the run that made it."""
    if (path := _log.get()) and not path.exists() and "log" in arrays:
        arrays["log"].tofile(path)
