"""Each step's input, which follows from the seed and the step alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from numpy.random import Generator
from torch import Tensor

from bench.nets.training.augment import augmented, cropped, scarce_labels
from bench.nets.training.cloud import Cloud
from bench.nets.training.config import TrainingConfig
from bench.nets.training.features import Features
from bench.nets.training.motion import centred
from bench.nets.training.sampling import Cells
from bench.nets.voxels import Voxels

_ORDER, _STEP = range(2)
"""Streams of random numbers."""


class Sample(NamedTuple):
    """A cloud with one point in each cell."""

    cloud: Cloud
    grid: Int[np.ndarray, "n 3"]


class Shard(NamedTuple):
    voxels: Voxels
    classes: Int[Tensor, "n"]
    instances: Int[Tensor, "n"] | None

    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in (*vars(self.voxels).values(), self.classes, self.instances) if tensor is not None]

    @classmethod
    def from_tensors(cls, tensors: Sequence[Tensor]) -> Shard:
        coord, grid, features, batch, classes, *instances = tensors
        return cls(Voxels(coord, grid, features, batch), classes, instances[0] if instances else None)


def as_voxels(samples: Sequence[Sample], features: Features, per_scene: int = 1) -> Voxels:
    """Every `per_scene` samples in a row are laid over each other as one scene."""
    cloud = Cloud.joined([centred(sample.cloud, on_floor=False) for sample in samples])
    grid = np.concatenate([sample.grid for sample in samples])
    scenes = np.repeat(np.arange(len(samples)) // per_scene, [len(sample.grid) for sample in samples])
    return Voxels(*map(torch.from_numpy, (cloud.positions, grid, features.of(cloud), scenes)))


@dataclass(frozen=True, eq=False)
class Batches:
    clouds: Sequence[Callable[[], Cloud]]
    features: Features
    cell: float
    config: TrainingConfig
    seed: int

    @property
    def steps(self) -> int:
        return ceil(self.config.epochs * len(self.clouds) / self.config.batch)

    def shards_at(self, step: int) -> list[Shard]:
        rng, batch = np.random.default_rng((self.seed, _STEP, step)), self.config.batch
        turns = np.array_split(np.arange(step * batch, (step + 1) * batch), min(self.config.shards, batch))
        return [self._shard([self._sample(turn, rng) for turn in part.tolist()], rng) for part in turns]

    def _sample(self, turn: int, rng: Generator) -> Sample:
        epoch, place = divmod(turn, len(self.clouds))
        order = np.random.default_rng((self.seed, _ORDER, epoch)).permutation(len(self.clouds))
        cloud = augmented(self.clouds[order[place]](), self.config.augmentation, rng)
        cells = Cells(cloud.positions, self.cell)
        chosen = cells.sample(rng, cloud.weights, first=scarce_labels(cloud))
        chosen = chosen[cropped(cloud.positions[chosen], self.config.max_points, rng)]
        return Sample(cloud[chosen], cells.grid[chosen])

    def _shard(self, samples: Sequence[Sample], rng: Generator) -> Shard:
        labels = Cloud.joined([sample.cloud for sample in samples])
        classes = torch.from_numpy(labels.classes).long()
        if labels.instances is not None:
            # Objects of two overlaid scans could not be told apart, so Pointcept's recipe for them has no Mix3D.
            return Shard(as_voxels(samples, self.features), classes, torch.from_numpy(labels.instances).long())
        is_mixed = rng.random() < self.config.augmentation.mix
        return Shard(as_voxels(samples, self.features, per_scene=1 + is_mixed), classes, None)
