"""Embedding the masks of some views, beside every mask of every view.

Each crop costs the same, so the ratio is of crops. With an empty stage cache this takes a quarter of an hour.
"""

from statistics import fmean

import pytest

import bench
from bench.datasets.lerf_ovs import LerfOvs, LerfOvsConfig
from bench.priors.config import EmbeddingConfig, MaskConfig
from bench.priors.pretrained import Embedder, PretrainedPriors
from bench.priors.source import segment_views
from bench.store.cache import Cache
from benchmarks.timing import report

SCENE = "breakfast"


@pytest.mark.usefixtures("users_cache")
def test_chosen_views_against_all(benchmark, sample_data, device, tmp_path):
    data, masks, embeddings = sample_data / "tabletop", MaskConfig(), EmbeddingConfig()
    views = LerfOvs(data, LerfOvsConfig()).capture(SCENE).normalised().split(8)[0].views
    source = PretrainedPriors(masks, Embedder(embeddings, Cache(), device))

    def crops_and_miou(segmented, embedded):
        chosen = segment_views(source, views, segmented, embedded)
        settings = {"masks.max_views": segmented, "embeddings.max_views": embedded}
        options = {"data": data, "scenes": SCENE, "settings": settings, "device": device.type, "pictures": False}
        records = [bench.run("treegs", "lerf_ovs", seed=seed, out=tmp_path, **options) for seed in range(3)]
        crops = sum(len(view.embeddings()) for view in chosen if view.embedding_entry)
        return crops, 100 * fmean(record.metrics["miou"] for record in records)

    crops, miou = benchmark.pedantic(crops_and_miou, (masks.max_views, embeddings.max_views))
    peer_crops, peer_miou = crops_and_miou(0, 0)
    report(benchmark, crops=crops, miou=miou, peer_crops=peer_crops, peer_miou=peer_miou, ratio=peer_crops / crops)
    assert miou > peer_miou - 1
