"""Slurm's queue. submitit asks sacct instead, which needs an accounting database that not every cluster has."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bench.errors import InputError
from bench.progress import note

_ENDED = ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED")
_ORDINARY_REASONS = ("None", "Priority", "Resources", "JobArrayTaskLimit")
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0  # seconds


def has_ended(state: str) -> bool:
    return state in (*_ENDED, "TIMEOUT")


@dataclass(frozen=True)
class Queue:
    """This user's jobs of one name. Going by the name also finds those whose ids a submitter never learnt."""

    name: str

    def watch(self) -> Iterator[dict[str, str]]:
        """Each job's state by its id, again and again. Slurm forgets a job some minutes after it ends."""
        pause, told = _FIRST_PAUSE, set(_ORDINARY_REASONS)
        while True:
            try:
                listing = _ask("squeue", *self._ours, "--all", "--array", "--states=all", "-h", "--format=%i|%T|%r")
            except InputError as error:  # A busy controller is no reason to give up the jobs.
                note(f"{error} Trying again.")
            else:
                jobs = [line.split("|", 2) for line in listing.splitlines()]
                for reason in {reason for _, state, reason in jobs if state == "PENDING"} - told:
                    note(f"Slurm holds jobs back: {reason}")
                    told.add(reason)
                yield {job: state for job, state, _ in jobs}
            time.sleep(pause)
            pause = min(1.1 * pause, _LONGEST_PAUSE)

    def wait_until_empty(self) -> None:
        for turn, states in enumerate(self.watch()):
            if not (left := sum(not has_ended(state) for state in states.values())):
                return
            if not turn:
                note(f"Waiting for {left} jobs that this command left in the queue before. Ctrl-C cancels them.")

    def cancel(self) -> None:
        try:
            _ask("scancel", *self._ours)
        except InputError as error:
            note(f"{error} Cancel the jobs with: scancel {' '.join(self._ours)}")

    @property
    def _ours(self) -> tuple[str, str]:
        return "--me", f"--name={self.name}"


def largest_array() -> int:
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", _ask("scontrol", "show", "config"))
    return max(1, min(map(int, limits), default=1))


def _ask(*command: str) -> str:
    # A user's own defaults for these commands could hide jobs.
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
    answer = subprocess.run(command, capture_output=True, text=True, env=environment)
    if answer.returncode:
        raise InputError(f"Slurm's {command[0]} failed ({' '.join(answer.stderr.split())}).")
    return answer.stdout
