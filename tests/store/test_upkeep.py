import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import timedelta
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

import bench
from bench.cli.main import app
from bench.store import upkeep
from bench.store.cache import Cache
from bench.store.npz import write_arrays
from tests.store.caches import DAY, add, contents, noise, stalled_run

HASH = "0123456789abcdef" * 2


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def aged():
    """By days since their last use."""
    return {
        days: add(stage, days, days) for stage, days in (("masks", 40), ("method", 20), ("masks", 10), ("score", 0))
    }


def left(entries):
    return {name for name, path in entries.items() if path.exists()}


def train(name, finish=True):
    """The workspace of a training."""
    cache = Cache()
    workspace = cache.workspace(name)

    def compute():
        (workspace / "logs").mkdir(parents=True)
        (workspace / "checkpoint.safetensors").write_bytes(bytes(500))
        return noise() if finish else 1 / 0

    with suppress(ZeroDivisionError):
        cache.entry("training", name, compute)
    return workspace


def test_usage_counts_each_stage_and_changes_nothing(root, aged):
    before, usage = contents(root), bench.cache_usage()
    assert {name: share.entries for name, share in usage.stages.items()} == {"masks": 2, "method": 1, "score": 1}
    assert usage.stages["masks"].size == aged[40].stat().st_size + aged[10].stat().st_size
    assert usage.stages["masks"].last_used.timestamp() == pytest.approx(time.time() - 10 * DAY, abs=600)
    assert (usage.size, contents(root)) == (sum(size for _, size in before.values()), before)


def test_an_absent_cache_is_empty_and_stays_absent(root):
    assert (bench.cache_usage().size, bench.prune_cache(everything=True).size, root.exists()) == (0, 0, False)
    root.write_text("a file")
    with pytest.raises(bench.InputError, match="not a folder"):
        bench.cache_usage()


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, {40, 20, 10, 0}),
        ({"older_than": "30d"}, {20, 10, 0}),
        ({"older_than": timedelta(days=15)}, {10, 0}),
        ({"older_than": "1.5 W"}, {10, 0}),
        ({"max_size": "4kB"}, {10, 0}),
        ({"max_size": 0}, set()),
        ({"max_size": "1G"}, {40, 20, 10, 0}),
        ({"max_size": "4KiB", "older_than": "12h"}, {0}),
        ({"stages": "masks"}, {20, 0}),
        ({"stages": ["masks", "score"], "older_than": "15d"}, {20, 10, 0}),
        ({"stages": "masks", "max_size": "2kB"}, {20, 10, 0}),
        ({"everything": True}, set()),
    ],
)
def test_pruning_removes_what_is_asked_and_what_a_dry_run_said(root, aged, options, kept):
    before = contents(root)
    planned = bench.prune_cache(**options, dry_run=True)
    assert contents(root) == before
    pruned = bench.prune_cache(**options)
    assert (left(aged), pruned) == (kept, planned.model_copy(update={"dry_run": False}))
    assert (len(contents(root)), pruned.remaining) == (2 * len(kept), bench.cache_usage().size)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"older_than": "30"}, "not an age"),
        ({"older_than": "1m"}, "not an age"),
        ({"older_than": timedelta(days=-1)}, "not an age"),
        ({"older_than": ""}, "not an age"),
        ({"max_size": "20"}, "not a size"),
        ({"max_size": "-1GB"}, "not a size"),
        ({"max_size": "1,5GB"}, "not a size"),
        ({"stages": "mask"}, "Did you mean 'masks'"),
        ({"stages": ".."}, "Unknown stage"),
        ({"everything": True, "older_than": "30d"}, "one or the other"),
    ],
)
def test_what_is_unclear_removes_nothing(aged, options, message):
    with pytest.raises(bench.InputError, match=message):
        bench.prune_cache(**options)
    assert left(aged) == set(aged)


def test_reuse_counts_as_use(aged):
    Cache().entry("masks", 40, noise)
    bench.prune_cache(older_than="1d")
    assert left(aged) == {40, 0}


def test_a_damaged_entry_is_pruned_like_another(root, aged):
    aged[40].write_bytes(b"")
    bench.prune_cache(everything=True)
    assert not contents(root)


def test_a_workspace_is_debris_once_its_training_is_finished(root):
    workspaces = {"done": train("done"), "cut": train("cut", finish=False), "unmarked": train("unmarked")}
    next(root.glob(f"workspaces/{workspaces['unmarked'].name}.*")).unlink()
    assert (bench.prune_cache().size, left(workspaces)) == (500, {"cut", "unmarked"})
    assert {name: share.entries for name, share in bench.cache_usage().stages.items()} == {
        "training": 2,
        "workspaces": 2,
    }
    bench.prune_cache(everything=True)
    assert not contents(root)


def test_a_killed_runs_debris_goes_and_its_work_stays(root):
    with stalled_run() as run:
        run.kill()
    assert any(root.glob("geometry/.*.partial"))
    assert bench.prune_cache().debris.entries == 3  # The partial file, its lock and the claim.
    assert sorted(path.relative_to(root).parts[0] + path.suffix for path in root.glob("*/*")) == [
        "masks.lock",
        "masks.npz",
    ]


def test_a_running_run_keeps_what_it_uses_and_what_it_is_writing(root):
    entries = {"used": add("masks", "used", 99), "idle": add("masks", "idle", 99)}
    with stalled_run() as run:
        assert not bench.cache_usage().debris.entries
        assert (bench.prune_cache(everything=True).in_use, left(entries)) == (1, {"used"})
        run.communicate(b"\n")
    assert run.returncode == 0
    bench.prune_cache(everything=True)
    assert not contents(root)


def test_a_running_training_keeps_its_workspace():
    cache = Cache()

    def compute():
        cache.workspace(1).mkdir()
        bench.prune_cache(everything=True)
        return noise()

    cache.entry("training", 1, compute)
    bench.prune_cache(everything=True)  # The run has yet to copy its logs.
    assert cache.workspace(1).is_dir()


def test_an_entry_that_a_run_takes_up_after_the_listing_is_spared(aged, monkeypatch):
    inventory, late = upkeep.inventory, Cache()
    monkeypatch.setattr(upkeep, "inventory", lambda root: (inventory(root), late.entry("masks", 40, noise))[0])
    assert (bench.prune_cache(everything=True).in_use, left(aged)) == (1, {40})


def test_runs_under_ceaseless_pruning_load_their_entries_and_never_compute_one_at_once():
    computing, computed, is_over = set(), [], threading.Event()

    def compute(number):
        assert number not in computing
        computing.add(number)
        time.sleep(0.002)
        computing.remove(number)
        computed.append(number)
        return {"number": np.array(number)}

    def run():
        for _ in range(25):
            cache = Cache()
            entries = [cache.entry("masks", number, partial(compute, number)) for number in range(3)]
            time.sleep(0.005)
            assert [entry.load()["number"] for entry in entries] == [0, 1, 2]
            del cache
            time.sleep(0.01)

    def prune():
        while not is_over.is_set():
            assert not bench.prune_cache(everything=True).errors

    with ThreadPoolExecutor() as pool:
        pruning, runs = pool.submit(prune), [pool.submit(run) for _ in range(2)]
        wait(runs)
        is_over.set()
    assert [task.result() for task in (pruning, *runs)] == [None] * 3
    assert len(computed) > 3


def test_nothing_else_in_the_folder_is_touched_however_it_is_named(root, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    outside = Cache(elsewhere).entry("masks", "outside", noise).path
    for name in (f"masks/{HASH}.npz", f"embeddings/{HASH}.npz", f".shared/{HASH}.npz", f"{HASH}.npz", "masks/a.npz"):
        write_arrays(root / name, noise())
    for name in (
        "treegs-synthetic-20270101-000000-abcd/record.json",
        f"treegs-synthetic-20270101-000000-abcd/.record.{HASH}.partial",
        f"masks/{HASH}.lock",
        f"masks/{HASH[::-1]}.npz",
        f"masks/{'a' * 32}.lock",
        f"masks/{'b' * 32}.npz/inside",
        f"masks/.frame_1.{HASH}.partial",
        f"embeddings/{HASH[::-1]}.lock",
        f"downloads/.{HASH}.partial",
        f"workspaces/{HASH}/thesis.tex",
        f"workspaces/{HASH}/checkpoint.safetensors",
        f"workspaces/{HASH}/logs/1",
        "workspaces/mine/checkpoint.safetensors",
        "training/notes.txt",
        ".claims/notes.txt",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("" if name.endswith(f"{HASH[::-1]}.lock") else "mine")
    (root / "Backup 2").mkdir()
    shutil.copy(outside, root / "Backup 2")
    (root / "geometry").symlink_to(outside.parent)
    (root / "masks" / outside.name).symlink_to(outside)
    before = contents(tmp_path)

    add("masks", "ours")
    (train("ours") / "link").symlink_to(elsewhere)
    moved = train("moved")
    shutil.rmtree(moved)
    moved.symlink_to(elsewhere)
    pruned = bench.prune_cache(everything=True)
    assert {name: share.entries for name, share in pruned.stages.items()} == {"masks": 1, "training": 2}
    assert (contents(tmp_path), pruned.errors, moved.is_symlink()) == (before, [], True)


def test_the_commands(root, aged):
    def command(*words):
        result = CliRunner().invoke(app, ["cache", *words])
        assert result.exit_code == 0
        return result.stdout

    assert [line.split()[:2] for line in command().splitlines()[2:]] == [
        ["masks", "2"],
        ["method", "1"],
        ["score", "1"],
    ]
    assert json.loads(command("--json"))["folder"] == str(root)
    assert "add --older-than" in command("prune")
    assert command("prune", "--all", "--dry-run").startswith("Would remove")
    assert json.loads(command("prune", "--stage", "masks", "--older-than", "30d", "--json"))["stages"]["masks"]
    assert left(aged) == {20, 10, 0}
    command("prune", "--max-size", "2kB")
    assert left(aged) == {0}


def test_the_commands_import_no_torch(aged):
    code = "import sys; from bench.cli.main import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "cache", "prune", "--all"], check=True)
    assert not left(aged)
