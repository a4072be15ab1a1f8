"""What the benchmarks share: thread counts, clocks, and the line that each prints."""

import time
import timeit
from contextlib import contextmanager

import numba
import torch

ALL_THREADS = numba.config.NUMBA_NUM_THREADS


@contextmanager
def threads(count):
    """For both torch and numba."""
    before = numba.get_num_threads(), torch.get_num_threads()
    numba.set_num_threads(count)
    torch.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before[0])
        torch.set_num_threads(before[1])


def least_seconds(work, rounds=3, clock=time.process_time):
    """The default clock suits one thread, and other processes disturb it little."""
    return min(timeit.repeat(work, timer=clock, repeat=rounds, number=1))


def report(benchmark, **figures):
    """Print figures under the benchmark's name, and keep them for `--benchmark-json`."""
    benchmark.extra_info.update(figures)
    shown = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in figures.items()
    )
    print(f"\n{benchmark.name}: {', '.join(shown)}")
