"""Jobs in processes of this machine, which take its GPUs in turn."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from bench.progress import note
from bench.runs.devices import choose_device, describe
from bench.runs.spread.executor import Ending
from bench.runs.spread.worker import Worker


class Processes:
    """Each has as many threads as a serial run would, since another number would round differently.

    In a ProcessPoolExecutor, one process that is killed would take every other's job with it.
    """

    def __init__(self, jobs: int, device: str) -> None:
        self.jobs: int | str = jobs
        self.kind = choose_device(device).type
        self._slots = range(jobs)
        self._workers: dict[int, Worker] = {}

    @contextmanager
    def opened(self, out: Path, identity: str) -> Iterator[None]:
        threads, cores = torch.get_num_threads(), os.cpu_count() or 1
        if self.kind == "cpu" and threads > (share := max(1, cores // len(self._slots))):
            note(
                f"Each process has {threads} threads, so that results are those of a serial run. "
                f"OMP_NUM_THREADS={share} would be faster, and would round differently."
            )
        with TemporaryDirectory(prefix="splatbench-", ignore_cleanup_errors=True) as folder:
            self._folder = Path(folder)
            try:
                yield
            finally:
                while self._workers:
                    self._workers.popitem()[1].stop()

    def map(self, function: Callable[[Any], Any], arguments: Sequence[Any], wave: str) -> Iterator[Ending]:
        waiting = deque(enumerate(arguments))
        busy: dict[int, Ending] = {}
        while waiting or busy:
            for slot in (slot for slot in self._slots if waiting and slot not in busy):
                index, argument = waiting.popleft()
                busy[slot] = Ending(index, self._folder / f"{wave}-{index}.log")
                with suppress(ConnectionError):  # A worker that has just died is found below.
                    self._worker(slot).connection.send((function, argument, busy[slot].log))
            ready = wait([self._workers[slot].connection for slot in busy])
            for slot in [slot for slot in busy if self._workers[slot].connection in ready]:
                yield self._ended(slot, busy.pop(slot))

    def hardware(self) -> dict[str, Any]:
        return describe(torch.device(self.kind))

    def _worker(self, slot: int) -> Worker:
        if slot not in self._workers or not self._workers[slot].process.is_alive():
            self._workers[slot] = Worker(self._environment(slot))
        return self._workers[slot]

    def _environment(self, slot: int) -> dict[str, str]:
        # A worker that is killed cannot remove its temporary files, so they go where ours are.
        own = {"TMPDIR": str(self._folder), "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "PASSIVE")}
        if self.kind == "cuda":
            index, visible = slot % torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
            own["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)
        return own

    def _ended(self, slot: int, job: Ending) -> Ending:
        try:
            return Ending(job.index, job.log, self._workers[slot].connection.recv())
        except EOFError, ConnectionError:
            worker = self._workers.pop(slot)
            worker.process.join()
            return Ending(job.index, job.log, fault=worker.stop())
