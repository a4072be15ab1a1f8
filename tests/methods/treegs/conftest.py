import pytest
import torch

from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.methods.method import Scene
from bench.oracles.config import OracleConfig
from bench.oracles.priors import OraclePriors
from bench.priors.source import segment_views
from bench.splat.config import FitConfig
from bench.splat.fit import fit_gaussians
from bench.store.cache import Cache


@pytest.fixture(scope="session")
def tiny_dataset():
    return Synthetic(SyntheticConfig(size="tiny"))


@pytest.fixture(scope="session")
def scene(tiny_dataset):
    """The tiny synthetic scene, fitted, with exact masks."""
    capture, cpu = tiny_dataset.capture("scene0").normalised(), torch.device("cpu")
    priors = OraclePriors(tiny_dataset, "scene0", OracleConfig(), Cache())
    gaussians = fit_gaussians(capture, FitConfig(steps=300), cpu)
    return Scene(gaussians, segment_views(priors, capture.views, 0, 0), priors.embed_text, cpu)
