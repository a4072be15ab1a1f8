"""Instance AP on a scene of ScanNet's size, against the literal loop."""

import numpy as np
import pytest

from bench.metrics.instances import instance_scores, match_instances
from tests.metrics.literal_ap import literal_ap, random_scene

CLASSES = 20
THINGS = range(2, CLASSES)


def overlap_counts(scene):
    return instance_scores([match_instances(*scene, THINGS)], CLASSES).ap


def literal_loop(scene):
    return literal_ap([scene], THINGS, CLASSES)


@pytest.mark.benchmark(group="instance AP, 150k vertices and 100 predictions")
@pytest.mark.parametrize("score", [overlap_counts, literal_loop])
def test_instance_ap(benchmark, score):
    scene = random_scene(np.random.default_rng(0), points=150_000, objects=40, predictions=100, classes=CLASSES)
    np.testing.assert_allclose(benchmark(score, scene), literal_loop(scene), rtol=0, atol=1e-12)
