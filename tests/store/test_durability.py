"""Damaged entries, full disks, and caches that belong to others."""

import errno
import json
import os
import pickle
import re
import shutil
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.store.bundles import bundle
from bench.store.cache import Cache, _reused
from bench.store.digest import digest
from bench.store.npz import read_arrays, write_arrays
from tests.store.caches import contents, files_limited_to, noise

# "1" and "3" are a bit apart, and the long name's record in a zip file's index is 64 bytes.
ARRAYS = {"1": np.zeros(64, np.int32), "fourteen_chars": np.arange(3.0), "3": np.array([1.5])}


class Computed(BaseException):
    pass


def never():
    raise Computed


def write_unsealed(path):
    """As release 0.1 wrote entries."""
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in ARRAYS.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
        archive.writestr("cost.json", json.dumps({"seconds": 7.0, "peak_rss_mb": 1}))


def test_an_entry_without_a_seal_is_reused_under_its_name(tmp_path):
    key = "02a1d676ce08aecf1619fbda36408d0b"
    write_unsealed(tmp_path / "stage" / f"{key}.npz")
    entry = Cache(tmp_path).entry("stage", {"a": 1}, never)
    assert (entry.key, entry.cost.seconds, digest(entry.load())) == (key, 7, digest(ARRAYS))


@pytest.mark.parametrize("is_sealed", [True, False])
def test_no_flipped_bit_and_no_truncation_changes_an_answer(tmp_path, is_sealed):
    cache = Cache(tmp_path)
    path = cache.entry("stage", 1, lambda: ARRAYS).path
    if not is_sealed:
        write_unsealed(path)
    data = path.read_bytes()
    # Every bit of the index, which no member's checksum covers, and a bit of every other byte.
    index = data.index(b"PK\x01\x02")
    bits = [(at, bit) for at in range(len(data)) for bit in (range(8) if at >= index else [at % 8])]
    flipped = [data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :] for at, bit in bits]
    found = 0
    for damaged in (*flipped, *(data[:length] for length in range(0, len(data), 7))):
        path.unlink()  # Some file systems flush a file that is overwritten.
        path.write_bytes(damaged)
        entry = _reused(path)
        found += entry is None
        assert entry is None or digest(entry.load()) == digest(ARRAYS)
    assert found > len(flipped) / 2


@pytest.mark.parametrize("second", [0, 1])
def test_what_was_built_on_an_entry_outlives_it_only_if_it_is_made_the_same(tmp_path, second):
    """As when Gaussians are pruned, and a GPU fits others from the same inputs."""

    def run(value):
        cache = Cache(tmp_path)
        geometry = cache.entry("geometry", "scene", lambda: {"means": np.array(value)})
        return geometry, cache.entry("method", geometry.key, geometry.load)

    run(0)[0].path.unlink()
    _, model = run(second)
    assert (model.load()["means"], model.cost.cached) == (second, second == 0)
    assert run(second)[1].cost.cached


def test_only_arrays_that_shrink_are_compressed(tmp_path):
    arrays = {"labels": np.zeros((300, 300), int), "fitted": np.random.default_rng(0).random((300, 300), np.float32).T}
    write_arrays(tmp_path / "both.npz", arrays | {"empty": np.zeros((0, 3))})
    assert 0 < (tmp_path / "both.npz").stat().st_size - arrays["fitted"].nbytes < 9000
    assert all(np.array_equal(read_arrays(tmp_path / "both.npz")[name], arrays[name]) for name in arrays)


def test_an_entry_that_is_deleted_under_a_run_is_named(tmp_path):
    entry = Cache(tmp_path).entry("stage", 1, noise)
    entry.path.unlink()
    with pytest.raises(OSError, match="deleted from the cache during the run"):
        entry.load()


@pytest.mark.parametrize("room", [0, 60, 5000, 20_200, 20_400])
def test_a_full_cache_says_so_serves_what_it_has_and_carries_on_with_room(tmp_path, room):
    Cache(tmp_path).entry("stage", "old", noise)
    with files_limited_to(room):
        assert Cache(tmp_path).entry("stage", "old", never).cost.cached
        with pytest.raises(OSError, match=f"^No room in {re.escape(str(tmp_path))} .*cache prune") as caught:
            Cache(tmp_path).entry("stage", "new", (lambda: noise(20_000)) if room else never)
    sent = pickle.loads(pickle.dumps(caught.value))  # As from a study's worker.
    assert (sent.errno, str(sent)) == (errno.EFBIG, str(caught.value))
    assert sorted(path.suffix for path in (tmp_path / "stage").iterdir()) == [".lock", ".lock", ".npz"]
    assert not Cache(tmp_path).entry("stage", "new", noise).cost.cached


def test_the_message_tells_which_disk_is_full(tmp_path):
    def write(folder):
        write_arrays(folder / "big.npz", noise(20_000))

    with files_limited_to(5000):
        with pytest.raises(OSError, match=r"No room in .*splatbench-.*TMPDIR"):
            Cache(tmp_path / "cache").entry("score", 1, lambda: bundle(write))
        with pytest.raises(OSError, match=r"No room in .*runs \(.*on that disk"):
            bundle(lambda _: write(tmp_path / "runs"))
    assert not any((tmp_path / "runs").iterdir())


@contextmanager
def as_another_user():
    if os.geteuid():
        pytest.skip("only root can act as two users")
    os.seteuid(65534)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.fixture
def lab(monkeypatch):
    """A cache that others can reach, which pytest's own folders are not."""
    folder, umask = Path(tempfile.mkdtemp()), os.umask(0o022)
    monkeypatch.setenv("BENCH_CACHE", str(folder))
    bench.prune_cache()  # Imports all that is needed, while the source can be read.
    yield folder
    os.umask(umask)
    shutil.rmtree(folder)


@pytest.mark.parametrize("mode", [0o755, 0o777])
def test_another_users_cache_serves_what_it_has_and_refuses_the_rest_before_any_work(lab, mode):
    lab.chmod(mode)
    Cache().entry("stage", "theirs", noise)
    before = contents(lab)
    with as_another_user():
        assert digest(Cache().entry("stage", "theirs", never).load()) == digest(noise())
        with pytest.raises(bench.InputError, match=r"cannot write to .*Permission denied.*BENCH_CACHE"):
            Cache().entry("stage", "mine", never)
        assert bench.cache_usage().stages["stage"].entries == 1
        pruned = bench.prune_cache(everything=True)
    assert (pruned.size, len(pruned.errors), contents(lab)) == (0, 1, before)


def test_a_group_shares_a_cache_as_the_manual_says(lab):
    lab.chmod(0o2775)
    os.umask(0o002)
    running = Cache()
    used, idle = running.entry("stage", "used", noise), Cache().entry("stage", "idle", noise)
    with as_another_user():
        assert Cache().entry("stage", "used", never).cost.cached
        mine = Cache().entry("stage", "mine", noise)
        assert not bench.prune_cache(everything=True).errors
    assert [entry.path.exists() for entry in (used, idle, mine)] == [True, False, False]
