"""TreeLift's method stage beside TreeGaussian's, each at its defaults and on one thread.

Sample scenes need their masks in the stage cache, or take long to make them.
"""

import time
from dataclasses import replace

import pytest
import torch

from bench.protocols.subject import Subject
from bench.runs.catalog import METHODS
from bench.store.cache import Cache
from bench.store.cost import measure
from benchmarks.balls import Balls
from benchmarks.test_feature_learning import Case
from benchmarks.timing import report, threads

TINY = Balls(2000, 4, 128, 96, balls=4)


def warmed_up(name, cache):
    """The method, with its kernels compiled."""
    method = METHODS[name].build(METHODS[name].config("default"))
    method.fit(TINY.scene(cache, torch.device("cpu")), 0)
    return method


def seconds_and_miou(method, case):
    embedded = next(view for view in case.scene.views if view.embedding_entry)
    method.fit(replace(case.scene, views=(embedded,)), 0)  # A scan's flat Gaussians have other kernels.
    start = time.process_time()
    model = method.fit(case.scene, 0)
    seconds, protocol, truth = time.process_time() - start, case.exam.protocol, case.exam.truth
    subject = Subject(model, case.scale, case.scene.gaussians, case.views, case.scene.embed_text)
    return seconds, 100 * protocol.score(truth, protocol.predict(subject, truth)).metrics["miou"]


@pytest.mark.benchmark(group="TreeLift")
@pytest.mark.parametrize(
    ("dataset", "folder", "name"),
    [("lerf_ovs", "tabletop", "breakfast"), ("lerf_ovs", "photos", "garden"), ("scannet", "rooms", "scene9200_00")],
)
def test_beside_treegaussian(benchmark, tmp_path, users_cache, sample_data, dataset, folder, name):
    case = Case(dataset, sample_data / folder, name, None, "whole", {}, tmp_path)
    with threads(1):
        ours, theirs = (warmed_up(method, Cache(tmp_path / "cache")) for method in ("treelift", "treegs"))
        seconds, miou = benchmark.pedantic(seconds_and_miou, (ours, case))
        their_seconds, their_miou = seconds_and_miou(theirs, case)
    report(benchmark, treelift_seconds=seconds, treelift_miou=miou, treegs_seconds=their_seconds)
    report(benchmark, treegs_miou=their_miou, times_faster=their_seconds / seconds)
    assert their_seconds >= 3 * seconds
    assert miou > their_miou


@pytest.mark.benchmark(group="TreeLift")
def test_a_tenth_of_lerfs_size(benchmark, tmp_path):
    case, cache = Balls(100_000, 30, 986, 728), Cache(tmp_path)
    scene = case.scene(cache, torch.device("cpu"))
    with threads(1):
        method = warmed_up("treelift", cache)
        model, cost = benchmark.pedantic(measure, (lambda: method.fit(scene, 0),))
    ious = case.ious(scene, model)
    report(benchmark, seconds=cost.seconds, peak_rss_mb=cost.peak_rss_mb, mean_iou=ious.mean(), least_iou=ious.min())
    assert cost.peak_rss_mb < 2000
    assert ious.min() > 0.5
