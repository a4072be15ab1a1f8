from dataclasses import dataclass

import numpy as np
import pytest
import torch

from bench.methods.method import Click, Query, Scene
from bench.oracles.priors import OraclePriors
from bench.priors.masks import Masks
from bench.priors.source import SegmentedView
from bench.runs.catalog import METHODS
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.scene.view import View
from bench.splat.tracing import tracer_for
from bench.store.cache import Cache

SIDE = 16


@dataclass(frozen=True)
class Painting:
    """Red on the left and blue on the right."""

    def read(self):
        return np.array([[255, 0, 0], [0, 0, 255]], np.uint8).repeat(24, axis=0)[None].repeat(48, axis=0)

    def as_stored(self, pixels):
        return pixels

    def fingerprint(self):
        return "painting"


class Wall:
    """A wall of Gaussians. Each quarter is a whole, "thing 0" to "thing 3", of two parts, "part 0" to "part 7"."""

    def __init__(self):
        y, x = np.divmod(np.arange(SIDE**2), SIDE)
        self.parts = 4 * (x // 8) + y // 4
        self.wholes = self.parts // 2
        means = torch.tensor(np.c_[(np.c_[x, y] - 7.5) / SIDE, 1 + np.random.default_rng(0).random(len(x)) / 100])
        ones = torch.ones(len(x), 1)
        shape = (0.4 / SIDE * ones).log().repeat(1, 3), ones.repeat(1, 4), 5 * ones[:, 0]
        self.gaussians = Gaussians(means.float(), *shape, torch.zeros(len(x), 1, 3))
        self.scene = self.seen()

    def seen(self, masked=(True, True, True)):
        views = tuple(self._view(index, has_masks) for index, has_masks in enumerate(masked))
        return Scene(self.gaussians, views, OraclePriors.embed_text, torch.device("cpu"))

    def _view(self, index, has_masks):
        pose = np.eye(4)
        pose[0, 3] = (index - 1) / 100
        camera = Camera(48, 48, 50, 50, 24, 24, pose)
        shown, count = tracer_for(self.gaussians, camera).heaviest(), 12 * has_masks
        found = [self.wholes[shown] == i for i in range(4)] + [self.parts[shown] == i for i in range(8)]
        masks = Masks.painted(found[:count], ([0] * 4 + [1] * 8)[:count], 48, 48)
        names = [f"thing {i}" for i in range(4)] + [f"part {i}" for i in range(8)]
        embeddings = np.array([OraclePriors.embed_text(name) for name in names])[:count]
        entries = [
            Cache().entry("wall", (index, has_masks, list(arrays)), arrays.copy)
            for arrays in (vars(masks), {"embeddings": embeddings})
        ]
        return SegmentedView(View(str(index), camera, Painting()), *entries)

    @staticmethod
    def query(text):
        return Query(text, OraclePriors.embed_text(text))

    @staticmethod
    def click(x, y):
        return Click(np.array([y * SIDE + x]), np.ones(1, np.float32))


@pytest.fixture(scope="session")
def wall():
    return Wall()


@pytest.fixture(scope="session")
def fit(wall):
    """A model as a run has it: stored, and loaded again."""

    def fitted(name, changes, scene=wall.scene, preset="default"):
        method = METHODS[name].build(METHODS[name].config(preset).changed(changes))
        return method.load(method.fit(scene, 0).arrays())

    return fitted
