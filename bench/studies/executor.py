"""Where runs are carried out. A worker imports this before anything that starts threads."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

_THREAD_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def make_executor(jobs: int) -> Executor:
    """What is submitted to it is a module's function, with arguments and a result that can pass between processes."""
    return _Workers(jobs)


class _Workers(ThreadPoolExecutor):
    """Long-lived processes, each in a pool of its own, since one that is killed would break a pool for all."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._threads_each = os.environ.get("OMP_NUM_THREADS") or str(max(1, (os.cpu_count() or 1) // jobs))
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def submit(self, function: Callable, /, *arguments: Any, **options: Any) -> Future:
        return super().submit(self._in_process, function, arguments, options)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        for pool in self._pools.values():
            pool.shutdown(wait)

    def _in_process(self, function: Callable, arguments: tuple, options: dict) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
            self._pools[thread] = ProcessPoolExecutor(1, spawn, _limit_threads, (self._threads_each,))
        try:
            return self._pools[thread].submit(function, *arguments, **options).result()
        except BrokenProcessPool:
            self._pools.pop(thread).shutdown()
            raise


def _limit_threads(count: str) -> None:
    for name in _THREAD_LIMITS:
        os.environ.setdefault(name, count)
