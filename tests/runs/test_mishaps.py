"""Whole runs that are killed, damaged, crowded or out of room end with the results of an unbroken one."""

import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from types import SimpleNamespace

import pytest

import bench
from bench.store.claims import claims
from bench.store.digest import digest
from bench.store.npz import read_arrays
from tests.cli.test_commands import command  # noqa: F401
from tests.runs.mishaps import Moment, start
from tests.runs.test_supervised import settings_of

pytestmark = pytest.mark.slow

KILLS = 20
FITTED = {"geometry.steps": 100, "method.global_stage.steps": 100, "method.local_stage.steps": 50}
STAGES = {
    "treegs": {"masks", "embeddings", "geometry", "parts", "method", "pictures", "score", "ceilings"},
    "gcept": {"geometry", "training", "method", "score"},
}
STUDIES = {"treegs": "csd", "gcept": "backbone"}
CASES = {
    "treegs": FITTED | {"data.size": "tiny", "priors": "oracle", "method.cascade": "whole,part"},
    "gcept": settings_of("gcept", {"training.epochs": 3, "training.scene_share": 0.5}),
}


def results(record):
    """The models too, since rounding in them might not reach a metric."""
    assert record.metrics["miou"] > 0
    models = [digest(read_arrays(path)) for path in sorted(record.folder.rglob("*.npz"))]
    return record.metrics, [details.rows for details in record.details.values()], models


def finish(*processes):
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@pytest.fixture(scope="module", params=CASES)
def unbroken(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    case = {"method": request.param, "dataset": "synthetic", "settings": CASES[request.param]}
    assert finish(start(case, folder / "cache", folder / "runs", timetable=folder / "times.json")) == [0]
    timetable = [Moment(*span) for span in json.loads((folder / "times.json").read_text())]
    (record,) = bench.load_records(folder / "runs")
    return SimpleNamespace(case=case, results=results(record), timetable=timetable, cache=folder / "cache")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def random_moments(timetable, rng):
    """The stages take turns, or nearly all would fall in the longest. The last falls as the record is saved."""
    stages = islice(cycle(dict.fromkeys(end.stage for end in timetable)), KILLS - 1)
    ends = [rng.choice([end for end in timetable if end.stage == stage]) for stage in stages]
    moments = [replace(end, seconds=rng.uniform(0.01, 1) * end.seconds) for end in sorted(ends, key=timetable.index)]
    return [*moments, Moment("none", 1, 0)]


def test_killed_at_twenty_random_moments(unbroken, cache, tmp_path, command):  # noqa: F811
    out, fell_in, seen, is_resumable = tmp_path / "runs", Counter(), set(), False
    for moment in random_moments(unbroken.timetable, random.Random(0)):
        assert finish(start(unbroken.case, cache, out, kill_at=moment)) == [-signal.SIGKILL]
        ((lock, entries),) = (claim for claim in claims(cache) if claim[0] not in seen)
        seen.add(lock)
        unfinished = [entry.parent.name for entry in entries if not entry.exists()]
        fell_in.update(unfinished)
        is_resumable |= "training" in unfinished and any(cache.glob("workspaces/*/checkpoint.safetensors"))
    assert set(fell_in) >= STAGES[unbroken.case["method"]], fell_in
    assert is_resumable == ("training" in fell_in)

    assert len(list(out.iterdir())) == KILLS
    assert bench.load_records(out) == []
    assert [command(*words, "--out", str(out))[0] for words in (["pack", "all.jsonl.xz"], ["report"])] == [2, 2]
    tables = [
        command("table", STUDIES[unbroken.case["method"]], "--out", str(folder))[:2]
        for folder in (out, tmp_path / "none")
    ]
    assert (tables[0], "no records" in tables[0][1]) == (tables[1], True)

    assert bench.prune_cache().debris.entries >= KILLS
    assert finish(start(unbroken.case, cache, out)) == [0]
    (record,) = bench.load_records(out)
    assert results(record) == unbroken.results
    assert record.stages["geometry"].cached
    bench.prune_cache(everything=True)
    assert [path for path in cache.rglob("*") if path.is_file()] == []


def test_two_runs_started_together_under_ceaseless_pruning(unbroken, cache, tmp_path):
    runs = [start(unbroken.case, cache, tmp_path / "runs") for _ in range(2)]
    while any(run.is_alive() for run in runs):
        assert not bench.prune_cache(everything=True).errors
        time.sleep(0.5)
    assert finish(*runs) == [0, 0]
    records = bench.load_records(tmp_path / "runs")
    assert [results(record) for record in records] == [unbroken.results] * 2
    assert any(record.stages["method"].cached for record in records)


def test_every_entry_damaged(unbroken, cache, tmp_path):
    shutil.copytree(unbroken.cache, cache)
    rng = random.Random(0)
    for path in sorted(cache.glob("*/*.npz")):
        data = path.read_bytes()
        at = rng.randrange(len(data))
        path.write_bytes(rng.choice([b"", data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]]))
    record = bench.run(**unbroken.case, out=tmp_path / "runs")
    assert results(record) == unbroken.results
    assert not any(cost.cached for cost in record.stages.values())


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder]).returncode
    ):
        pytest.skip("only root can mount a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("place", ["cache", "out", "temporary"])
def test_a_full_disk(unbroken, cache, tmp_path, small_disk, monkeypatch, command, place):  # noqa: F811
    cache, out = small_disk if place == "cache" else cache, small_disk if place == "out" else tmp_path / "runs"
    shutil.copytree(unbroken.cache, cache, ignore=shutil.ignore_patterns("score", "method"), dirs_exist_ok=True)
    monkeypatch.setenv("BENCH_CACHE", str(cache))
    monkeypatch.setattr(tempfile, "tempdir", str(small_disk) if place == "temporary" else None)
    (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - 3 * os.sysconf("SC_PAGESIZE")))

    changes = [word for key, value in as_typed(unbroken.case["settings"]) for word in ("--set", f"{key}={value}")]
    status, _, error = command(
        "run", "--method", unbroken.case["method"], "--dataset", "synthetic", *changes, "--out", str(out)
    )
    assert (status, f"No room in {small_disk}" in error, "Traceback" in error) == (1, True, False)
    assert not any(record.metrics for record in bench.load_records(out))
    assert not any(small_disk.rglob("*.partial"))

    (small_disk / "ballast").unlink()
    record = bench.run(**unbroken.case, out=out)
    assert (results(record), record.stages["geometry"].cached) == (unbroken.results, True)


def as_typed(settings):
    return [(key, ",".join(map(str, value)) if isinstance(value, tuple) else value) for key, value in settings.items()]
