import os

import pytest
import torch

from tests.conftest import private_cache, sample_data

__all__ = ["private_cache", "sample_data"]

USERS_CACHE = os.environ.get("BENCH_CACHE", "")


@pytest.fixture
def device():
    return torch.device(os.environ.get("BENCH_DEVICE", "cpu"))


@pytest.fixture
def users_cache(monkeypatch):
    """For a benchmark that needs a scene's masks and Gaussians, but does not time them."""
    monkeypatch.setenv("BENCH_CACHE", USERS_CACHE)
