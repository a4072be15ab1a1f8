"""Instance AP on a scene of ScanNet's size, beside the literal loop."""

import time

import numpy as np
import pytest

from bench.metrics.instances import instance_scores, match_instances
from benchmarks.timing import least_seconds, report
from tests.metrics.literal_ap import literal_ap, random_scene

CLASSES = 20
THINGS = range(2, CLASSES)


@pytest.mark.benchmark(group="instance AP, 150k vertices and 100 predictions", timer=time.process_time)
def test_instance_ap(benchmark):
    scene = random_scene(np.random.default_rng(0), points=150_000, objects=40, predictions=100, classes=CLASSES)
    ap = benchmark.pedantic(lambda: instance_scores([match_instances(*scene, THINGS)], CLASSES).ap, rounds=5)
    np.testing.assert_allclose(ap, literal_ap([scene], THINGS, CLASSES), rtol=0, atol=1e-12)
    seconds, peer = benchmark.stats["min"], least_seconds(lambda: literal_ap([scene], THINGS, CLASSES))
    report(benchmark, ms=1e3 * seconds, peer_ms=1e3 * peer, ratio=peer / seconds)
