"""A long-lived local process. It imports this before anything that starts threads or opens a GPU."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil


class Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self.connection, theirs = spawn.Pipe()
        self.process = spawn.Process(target=_serve, args=(theirs, environment))
        self.process.start()
        theirs.close()

    def stop(self) -> str:
        """Returns how it ended, which tells something only if it was dead already."""
        if self.process.is_alive():
            _kill_with_children(self.process.pid)
        self.process.join()
        self.connection.close()
        status = self.process.exitcode or 0
        if status == -signal.SIGKILL:
            return "Its process was killed, perhaps for lack of memory. Try fewer --jobs."
        return f"Its process {f'was ended by signal {-status}' if status < 0 else f'exited with status {status}'}."


def _serve(connection: Connection, environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops the workers.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError):
        while True:
            function, argument, log = connection.recv()
            with log.open("wb") as file:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(file.fileno(), stream.fileno())
            result = function(argument)
            sys.stdout.flush()
            connection.send(result)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    _kill_with_children(os.getpid())


def _kill_with_children(pid: int | None) -> None:
    """An outside method's command has a session of its own, so no signal to a group would reach it."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()
