"""What a stage cost, in time and memory."""

import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from bench.store.digest import code_digest

_MEGABYTE = 2**20
_IDLE_CORES = 0.3
_CLOCK_ERROR = 0.1  # seconds; the system counts in ticks
_is_measuring = ContextVar("is_measuring", default=False)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_rss_mb: int
    peak_vram_mb: int | None = None
    cached: bool = False
    """If so, the figures are those of the run that made the result."""
    code: str | None = None
    """The hash of the source that made it; None if its parts were made by different ones."""
    idle: bool = False
    """Whether other processes were seen to leave the machine idle meanwhile."""


def total(costs: Iterable[Cost]) -> Cost:
    """The cost of doing one after another."""
    parts = list(costs)
    return Cost(
        seconds=round(sum(part.seconds for part in parts), 3),
        peak_rss_mb=max(part.peak_rss_mb for part in parts),
        peak_vram_mb=max((part.peak_vram_mb for part in parts if part.peak_vram_mb is not None), default=None),
        cached=all(part.cached for part in parts),
        code=parts[0].code if len({part.code for part in parts}) == 1 else None,
        idle=all(part.idle for part in parts),
    )


def measure[T](work: Callable[[], T]) -> tuple[T, Cost]:
    """Do `work`. Memory is sampled while it runs, because the system's own peak would include earlier stages."""
    import psutil

    process, finished = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    # A stage inside another must not wipe the outer one's peak, so its own figure is an upper bound.
    if _uses_cuda() and not _is_measuring.get():
        sys.modules["torch"].cuda.reset_peak_memory_stats()
    watcher = threading.Thread(target=watch, daemon=True)
    start, others = time.perf_counter(), _others_cpu_seconds()
    watcher.start()
    token = _is_measuring.set(True)
    try:
        result = work()
    finally:
        _is_measuring.reset(token)
        finished.set()
        watcher.join()
    vram = sys.modules["torch"].cuda.max_memory_allocated() // _MEGABYTE if _uses_cuda() else None
    rss = max(peak, process.memory_info().rss) // _MEGABYTE
    seconds = time.perf_counter() - start
    idle = _others_cpu_seconds() - others < _IDLE_CORES * seconds + _CLOCK_ERROR
    return result, Cost(round(seconds, 3), rss, vram, code=code_digest(), idle=idle)


def _others_cpu_seconds() -> float:
    """Since the machine started, by all but this process and its finished children."""
    import psutil

    machine = psutil.cpu_times()
    return machine.user + machine.system + getattr(machine, "nice", 0) - sum(psutil.Process().cpu_times()[:4])


def _uses_cuda() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
