import numpy as np

from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.oracles.config import OracleConfig
from bench.oracles.priors import OraclePriors
from bench.priors.masks import Masks
from bench.store.cache import Cache

DATASET = Synthetic(SyntheticConfig(size="tiny"))
VIEW = DATASET.capture("scene0").views[1]


def masks_per_level(**faults):
    entry = OraclePriors(DATASET, "scene0", OracleConfig(**faults), Cache()).masks(VIEW)
    return np.array([len(np.unique(level)) for level in entry.load()["labels"]])


def test_exact_masks_carry_their_true_names():
    priors, truth = OraclePriors(DATASET, "scene0", OracleConfig(), Cache()), DATASET.segments("scene0", VIEW.name)
    entry = priors.masks(VIEW)
    texts = np.array([priors.embed_text(name) for name in truth.names])
    names = (priors.embeddings(VIEW, entry).load()["embeddings"] @ texts.T).argmax(axis=1)
    assert np.array_equal(names[Masks(**entry.load()).labels], truth.labels)


def test_corruption_cuts_and_merges_masks():
    assert (masks_per_level(over_segmentation=1) > masks_per_level()).all()
    # The subparts are a chair's legs, which do not touch.
    assert (masks_per_level(under_segmentation=1) < masks_per_level())[:2].all()
