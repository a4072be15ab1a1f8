import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.store.bundles import bundle, unbundle
from bench.store.cache import Cache
from bench.store.cost import measure
from bench.store.digest import digest
from bench.store.files import atomic_write, safe_name


class Counter:
    calls = 0

    def __call__(self):
        self.calls += 1
        time.sleep(0.02)
        return {"values": np.random.default_rng(0).random(1000)}


def test_a_repeat_is_reused_and_reports_the_first_cost(tmp_path):
    compute = Counter()
    first, second = (Cache(tmp_path).entry("stage", {"a": 1}, compute) for _ in range(2))
    assert (compute.calls, first.cost.cached, second.cost.cached) == (1, False, True)
    assert second.cost.seconds == first.cost.seconds >= 0.02
    np.testing.assert_array_equal(second.load()["values"], compute()["values"])


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:999] + b"!" + data[1000:]])
def test_a_damaged_entry_is_made_again(tmp_path, damage):
    path = Cache(tmp_path).entry("stage", 1, Counter()).path
    path.write_bytes(damage(path.read_bytes()))
    again = Cache(tmp_path).entry("stage", 1, Counter())
    assert not again.cost.cached
    assert len(again.load()["values"]) == 1000


def test_two_runs_share_one_computation(tmp_path):
    compute = Counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Cache(tmp_path).entry("stage", 1, compute), range(2)))
    assert compute.calls == 1


def test_digests_tell_apart_value_shape_and_type():
    zeros = np.zeros(4, np.float32)
    variants = [zeros, zeros + 1e-20, zeros.reshape(2, 2), zeros.view(np.int32), "0", 0, None, b"0"]
    assert len(set(map(digest, variants))) == len(variants)
    assert digest({"a": 1, "b": zeros}) == digest({"b": zeros.copy(), "a": 1})


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def fail_half_way():
        with atomic_write(tmp_path / "file") as file:
            file.write(b"new")
            raise OSError("disk full")

    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"):
        fail_half_way()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@given(st.lists(st.text("./\\%2E:a \n", max_size=4), unique=True))
def test_safe_names_are_distinct_single_components(texts):
    names = set(map(safe_name, texts))
    assert len(names) == len(texts)
    assert not any(name in ("", ".", "..") or set(name) & set("/\\:\n") for name in names)


def test_a_bundle_restores_files_and_result(tmp_path):
    def work(folder):
        (folder / "a b").mkdir()
        (folder / "a b" / "é.txt").write_bytes(b"\x00text")
        return {"iou": 0.1}

    assert unbundle(bundle(work), tmp_path) == {"iou": 0.1}
    assert (tmp_path / "a b" / "é.txt").read_bytes() == b"\x00text"


def test_peak_memory_is_the_stages_own():
    def hold_400_mb():
        held = np.ones(50_000_000)
        time.sleep(0.2)
        return held[0]

    large, small = measure(hold_400_mb)[1], measure(lambda: None)[1]
    assert large.peak_rss_mb > small.peak_rss_mb + 300
