"""What the tests of the cache's durability share."""

import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

from bench.store.cache import Cache

DAY = 86_400

_STALLED = """
import os, sys, numpy as np
from bench.store.cache import Cache

def stall(*_):
    print(flush=True)
    sys.stdin.readline()

cache = Cache()
first = cache.entry("masks", "used", lambda: {"values": np.arange(9)})
os.fsync = stall
second = cache.entry("geometry", "begun", lambda: {"values": np.arange(9)})
assert first.load() and second.load()
"""


def noise(size=1000):
    return {"values": np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)}


def add(stage, name, days_ago=0, size=1000):
    """The path of an entry of a run that has ended."""
    path = Cache().entry(stage, name, lambda: noise(size)).path
    os.utime(path, (time.time() - days_ago * DAY,) * 2)
    return path


def contents(folder):
    """Links are not followed."""
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)  # noqa: PTH118
    return {path: (os.lstat(path).st_mtime_ns, os.lstat(path).st_size) for path in paths}


@contextmanager
def stalled_run():
    """Another process, which has used one entry and is half way through writing another. A line lets it go on."""
    with subprocess.Popen([sys.executable, "-c", _STALLED], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


@contextmanager
def files_limited_to(size):
    """Writes fail as on a full disk, part of the way through."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
