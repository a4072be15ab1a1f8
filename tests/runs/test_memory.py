import time

import numpy as np
import pytest

import bench
from bench.runs.memory import Memory
from bench.store.cache import Cache
from tests.runs.outside import EXAMPLES, TINY


@pytest.fixture
def work(monkeypatch):
    """Takes so many seconds, on a clock that nothing else moves."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def work(seconds):
        now[0] += seconds
        return {"value": np.array(seconds)}

    return work


def test_a_reused_part_is_not_computed_but_counts_at_its_first_cost(tmp_path, work):
    def fit(arm, scene="a"):
        memory = Memory(Cache(tmp_path), scene)

        def outer():
            return work(2) | memory.remember("inner", (), lambda: work(100))

        start = time.perf_counter()
        entry, arrays = memory.entry(
            "method", (scene, arm), lambda: work(10) | memory.remember("outer", arm > 1, outer)
        )
        assert arrays == {"value": 100}
        return time.perf_counter() - start, entry.cost.seconds, entry.cost.cached

    assert [fit(0), fit(1), fit(2), fit(1)] == [(112, 112, False), (10, 112, False), (12, 112, False), (0, 112, True)]
    assert fit(0, scene="b") == (112, 112, False)


def test_runs_without_pictures_score_the_same_and_share_their_large_files(tmp_path):
    method = f"{EXAMPLES / 'average.py'}:Average"
    drawn, first, second = (
        bench.run(method, "synthetic", settings=TINY, out=tmp_path, pictures=pictures)
        for pictures in (True, False, False)
    )
    assert (first.metrics, first.details["scene0"].facts) == (drawn.metrics, drawn.details["scene0"].facts)
    assert (any(drawn.folder.rglob("*.jpg")), any(first.folder.rglob("*.jpg"))) == (True, False)
    own, one, other = (record.folder / "scenes/scene0/gaussians.ply" for record in (drawn, first, second))
    assert (one.samefile(other), one.samefile(own), one.read_bytes()) == (True, False, own.read_bytes())
