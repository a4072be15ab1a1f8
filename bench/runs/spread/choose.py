"""The executor that `--jobs` and `--slurm` ask for."""

from collections.abc import Mapping

from bench.errors import InputError
from bench.runs.spread.executor import Executor


def choose_executor(jobs: int | None, slurm: Mapping[str, object] | None, device: str) -> Executor | None:
    """None if this process is to do the work itself."""
    if jobs is not None and jobs < 1:
        raise InputError(f"{jobs} jobs would run nothing. Give --jobs 1 or more.")
    if slurm is not None:
        from bench.runs.spread.slurm import Slurm

        return Slurm(slurm, jobs, device)
    if jobs and jobs > 1:
        from bench.runs.spread.processes import Processes

        return Processes(jobs, device)
    return None
