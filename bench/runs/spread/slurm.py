"""Jobs as Slurm arrays, through submitit."""

import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from bench.errors import InputError, require_extra
from bench.progress import note
from bench.runs.spread.executor import Ending
from bench.runs.spread.queue import Queue, has_ended, largest_array
from bench.runs.spread.sbatch import Options
from bench.store.digest import digest

_FILE_DELAY = 60  # seconds for which a network file system may hide a file that another node has written
_SETUP = [
    'export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$SLURM_CPUS_ON_NODE}" OMP_WAIT_POLICY="${OMP_WAIT_POLICY:-PASSIVE}"',
]
_ADVICE = {"TIMEOUT": " Raise --slurm time.", "OUT_OF_MEMORY": " Raise --slurm mem."}


class Slurm:
    def __init__(self, options: Mapping[str, object], at_a_time: int | None, device: str) -> None:
        self._options, self._at_a_time = Options(options), at_a_time
        self.jobs: int | str = "Slurm"
        self.kind = self._options.device_kind(device)
        require_extra("submitit", "slurm")
        if not shutil.which("sbatch"):
            raise InputError("--slurm needs sbatch, which was not found. Run it on a cluster, or use --jobs alone.")

    @contextmanager
    def opened(self, out: Path, identity: str) -> Iterator[None]:
        out = out.resolve()
        if "%" in str(out) or not str(out).isprintable():
            raise InputError(f"Slurm cannot write its logs under {out}. Choose an --out without % in its path.")
        limit = largest_array()
        self._array_size = min(self._options.array_size or limit, limit)
        self._queue = Queue(f"splatbench-{digest(os.getuid(), str(out), self.kind, identity)[:12]}")
        prefix = f".{self._queue.name}-"
        # submitit passes pickles, so nobody else may write where they lie. A temporary folder is its owner's alone.
        with _alone(out / f"{prefix}lock"), TemporaryDirectory("", prefix, out, ignore_cleanup_errors=True) as folder:
            self._folder = Path(folder)
            try:
                self._queue.wait_until_empty()
                for left in set(out.glob(f"{prefix}*/")) - {self._folder}:
                    shutil.rmtree(left, ignore_errors=True)
                yield
            except BaseException:
                self._queue.cancel()
                raise

    def map(self, function: Callable[[Any], Any], arguments: Sequence[Any], wave: str) -> Iterator[Ending]:
        """Arrays follow one another, so the queue never holds more than one, and its limit is the run's."""
        for start in range(0, len(arguments), self._array_size):
            jobs = self._submit(function, arguments[start : start + self._array_size], wave)
            note(f"Submitted {len(jobs)} to Slurm as job {jobs[0].job_id.partition('_')[0]}. Logs: {self._folder}")
            yield from self._endings(dict(enumerate(jobs, start)))

    def hardware(self) -> dict[str, Any]:
        return {"device": self.kind}

    def _submit(self, function: Callable[[Any], Any], arguments: Sequence[Any], wave: str) -> list[Any]:
        import submitit

        # With -P, as with the `bench` command, no file in the working directory can stand in for a module.
        executor = submitit.SlurmExecutor(self._folder, python=f"{shlex.quote(sys.executable)} -P")
        executor.update_parameters(
            job_name=self._queue.name,
            array_parallelism=self._at_a_time or len(arguments),
            additional_parameters=self._options.of(wave),
            # A lone job is no array, and must not take itself for the one that the submitter may be in.
            setup=_SETUP + ["unset SLURM_ARRAY_JOB_ID"] * (len(arguments) == 1),
            time=None,
            wckey=None,
            stderr_to_stdout=True,
            use_srun=False,
        )
        try:
            return executor.map_array(partial(_in_job, function), arguments)
        except submitit.core.utils.FailedJobError as error:
            reason = " ".join(str(error).split())
            raise InputError(f"Slurm refused the jobs ({reason}). Check the options after --slurm.") from None

    def _endings(self, jobs: dict[int, Any]) -> Iterator[Ending]:
        ended_at: dict[int, float] = {}
        for states in self._queue.watch():
            for index, job in list(jobs.items()):
                state = states.get(job.job_id)
                if state and not has_ended(state):
                    continue
                waited = time.monotonic() - ended_at.setdefault(index, time.monotonic())
                if job.paths.result_pickle.exists() or state not in (None, "COMPLETED") or waited > _FILE_DELAY:
                    yield _ending(index, jobs.pop(index), state)
            if not jobs:
                return


def _ending(index: int, job: Any, state: str | None) -> Ending:
    log = job.paths.stdout
    if job.paths.result_pickle.exists() and not job.exception():
        return Ending(index, log, job.result())
    how = f"as {state}" if state else "without a result"
    advice = _ADVICE.get(state or "", "" if log.exists() else " It left no log: can the nodes write to --out?")
    return Ending(index, log, fault=f"Slurm job {job.job_id} ended {how}.{advice}")


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    """Two submitters of one command would cancel each other's jobs."""
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"The same command is running already, for {path.parent}. Wait for it, or stop it.") from None
    with held:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _in_job(function: Callable[[Any], Any], argument: Any) -> Any:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, so a cancelled job would linger.
    return function(argument)
