"""Training on prepared scans, in one process or in several."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor

from bench.methods.gcept.config import SegmentationConfig
from bench.methods.gcept.inputs import features_of
from bench.methods.gcept.network import Network, build_network
from bench.methods.gcept.preparation import read_cloud
from bench.methods.trained import Task, TaskKind
from bench.nets.losses import segmentation_loss
from bench.nets.pointgroup import PointGroup
from bench.nets.training.batches import Batches, Shard
from bench.nets.training.distributed import Division, Replica
from bench.nets.training.loop import DivergedError, train
from bench.nets.training.ranks import Ranks

_TOPIC = "training"


class Training(BaseModel):
    """All that a process needs, besides the settings, to take part."""

    task: Task
    seed: int
    clouds: list[Path]
    workspace: Path
    identity: str

    def batches(self, config: SegmentationConfig) -> Batches:
        clouds = [partial(read_cloud, path) for path in self.clouds]
        return Batches(clouds, features_of(config), config.cell, config.training, self.seed)

    def run(self, network: Network, config: SegmentationConfig, ranks: Ranks | None) -> None:
        """With `ranks`, rank 0 calls this and the others `assist`."""
        batches, device = self.batches(config), next(network.parameters()).device
        loss = partial(_loss, network, device, config.training.lovasz)
        rest = batches.steps, config.training, self.seed, self.workspace, self.identity
        if not ranks:
            train(network, loss, batches.shards_at, *rest)
            return
        ranks.tell(_TOPIC, self.model_dump(mode="json"))
        with ranks.connected(device):
            replica = Replica(network, loss, batches.shards_at, division_of(config, self.task.kind, ranks))
            with replica.dividing():
                train(network, replica.loss, replica.rounds_at, *rest, writes=ranks.rank == 0)


def division_of(config: SegmentationConfig, kind: TaskKind, ranks: Ranks) -> Division:
    return Division.of(config.training, ranks.count, can_mix=kind == "semantic")


def assist(config: SegmentationConfig, ranks: Ranks, device: torch.device) -> None:
    """Wait until rank 0 starts training, and take part; or until it calls that off."""
    if message := ranks.hear(_TOPIC):
        training = Training.model_validate(message)
        with suppress(DivergedError):  # Every rank sees the same loss, and rank 0 reports it.
            training.run(build_network(config, training.task, training.seed).to(device), config, ranks)


def call_off(ranks: Ranks) -> None:
    """It has no effect once training has begun."""
    ranks.tell(_TOPIC, None)


def _loss(network: Network, device: torch.device, lovasz: bool, shard: Shard) -> Tensor:
    voxels, classes = shard.voxels.to(device), shard.classes.to(device)
    if isinstance(network, PointGroup):
        assert shard.instances is not None
        return network.loss(voxels, classes, shard.instances.to(device), lovasz)
    return segmentation_loss(network(voxels), classes, lovasz)
