"""What tests of spread runs share."""

import pickle
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from bench.runs.spread.executor import Ending
from bench.store.digest import digest, file_digest
from bench.store.npz import read_arrays

TINY = {"data.size": "tiny", "data.scenes": 2, "priors": "oracle", "geometry.steps": 30}
BENCH = Path(sys.executable).with_name("bench")

_FAULTY = """

import os, signal, time


class Faulty(Average):
    def fit(self, scene, seed):
        try:
            os.mkdir(os.environ["FAULT_MARK"])
        except FileExistsError:
            return super().fit(scene, seed)
        print("last words", flush=True)
        {fault}
"""


def faulty_method(folder, monkeypatch, fault):
    """A plug-in whose first fit, in any process, makes `folder`/mark and then meets the fault."""
    monkeypatch.setenv("FAULT_MARK", str(folder / "mark"))
    average = (Path(__file__).parents[3] / "methods" / "average.py").read_text()
    (folder / "faulty.py").write_text(average + _FAULTY.format(fault=fault))
    return f"{folder / 'faulty.py'}:Faulty"


def command(method, out, settings=TINY):
    changes = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return [BENCH, "run", "--method", method, "--dataset", "synthetic", *changes, "--out", out, "--json"]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def essence(record):
    """All of a run but for when and where it ran and what that cost. It keeps which stages were reused."""

    def without_costs(value):
        if not isinstance(value, dict):
            return value
        return value["cached"] if "peak_rss_mb" in value else {key: without_costs(v) for key, v in value.items()}

    def content(path):
        return digest(read_arrays(path)) if path.suffix == ".npz" else file_digest(path)

    paths = [path for part in ("predictions", "scenes") for path in record.folder.glob(f"{part}/**/*.*")]
    files = {str(path.relative_to(record.folder)): content(path) for path in paths}
    assert files
    fields = without_costs(record.model_dump(exclude={"created", "environment"}))
    return fields, list(record.details), list(record.stages), record.environment["threads"], files


class InProcess:
    """An executor that saves starting processes. Jobs end in reverse, and those named in `lost` are killed."""

    jobs = 2

    def __init__(self, lost=(), kind="cpu"):
        self.done, self.lost, self.kind = [], lost, kind

    @contextmanager
    def opened(self, out, identity):
        self._log = out / "log"
        self._log.write_text("last words")
        yield

    def map(self, function, arguments, wave):
        self.done += [list(map(str, tasks)) for tasks in arguments]
        for index, tasks in reversed(list(enumerate(arguments))):
            if str(tasks[0]) in self.lost:
                yield Ending(index, self._log, fault="It was killed.")
            else:
                yield Ending(index, self._log, _sent(_sent(function)(_sent(tasks))))

    def hardware(self):
        return {"device": self.kind}


def _sent(value):
    return pickle.loads(pickle.dumps(value))
