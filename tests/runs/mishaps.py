"""Runs in processes of their own, which are killed or started together."""

import json
import multiprocessing
import os
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import bench
from bench.nets.training import loop
from bench.store.cache import Cache

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.runs.preloaded"])  # It spares each restart several seconds.


@dataclass(frozen=True)
class Moment:
    """So many seconds of CPU time after a run has asked for so many entries of a stage."""

    stage: str
    count: int
    seconds: float


def start(case, cache, out, kill_at=None, timetable=None):
    """`timetable` gets the moment at which each entry was finished."""
    process = PROCESSES.Process(target=_run, args=(case, cache, out, kill_at, timetable))
    process.start()
    return process


def _run(case, cache, out, kill_at, timetable):
    os.environ["BENCH_CACHE"] = str(cache)
    loop._SECONDS_BETWEEN_CHECKPOINTS = 0
    entry, replace, counts, spans = Cache.entry, Path.replace, Counter(), []

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def timed_entry(self, stage, *rest):
        counts[stage] += 1
        if kill_at and (stage, counts[stage]) == (kill_at.stage, kill_at.count):
            signal.setitimer(signal.ITIMER_PROF, kill_at.seconds)
        count, began = counts[stage], time.process_time()
        found = entry(self, stage, *rest)
        spans.append((stage, count, time.process_time() - began))
        return found

    def replace_unless_late(self, target):
        """Speed varies, so a kill that is overdue falls when its entry, or the record, is written but not yet named."""
        is_due = target.parent == cache / kill_at.stage and counts[kill_at.stage] >= kill_at.count
        return die() if is_due or target.name == "record.json" else replace(self, target)

    signal.signal(signal.SIGPROF, die)
    Cache.entry, Path.replace = timed_entry, replace_unless_late if kill_at else replace
    bench.run(**case, out=out)
    if timetable:
        timetable.write_text(json.dumps(spans))
