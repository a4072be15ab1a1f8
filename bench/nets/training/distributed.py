"""Training on several ranks, each step computing what one process would.

Ranks form equal teams. In each round of a step, every team takes one shard and divides its scenes among its members.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from math import ceil, gcd
from typing import NamedTuple

import numpy as np
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from bench.errors import InputError
from bench.nets.ptv3.network import Ptv3
from bench.nets.sparse.layers import BatchNorm
from bench.nets.sparse.sites import Sites
from bench.nets.training.batches import Shard
from bench.nets.training.config import TrainingConfig
from bench.nets.training.ranks import broadcast, summed
from bench.nets.training.shared_norm import normalise
from bench.nets.voxels import Part, Voxels, rows_of


class Division(NamedTuple):
    rounds: int
    teams: int
    members: int

    @classmethod
    def of(cls, config: TrainingConfig, ranks: int, can_mix: bool) -> Division:
        shards = min(config.shards, config.batch)
        scans = config.batch // shards
        scenes = ceil(scans / 2) if can_mix and config.augmentation.mix else scans
        usable = [count for count in range(1, config.batch + 1) if count // gcd(count, shards) <= scenes]
        if ranks not in usable:
            pairs = ", which Mix3D merges in pairs," if scenes < scans else ""
            raise InputError(
                f"The scans of a step (method.training.batch={config.batch}, in method.training.shards={config.shards})"
                f"{pairs} cannot be divided among {ranks} processes. Start {' or '.join(map(str, usable))}, or raise "
                "those settings, which changes the result."
            )
        teams = gcd(ranks, shards)
        return cls(shards // teams, teams, ranks // teams)


class Round(NamedTuple):
    maker: int
    shards: Sequence[Shard]
    """One for each team. Only the rank that made them has them."""


@dataclass(eq=False)
class Replica:
    """One rank's share of the work. `rounds_at` and `loss` take the places of a lone process's shards and loss."""

    network: nn.Module
    loss_of: Callable[[Shard], Tensor]
    shards_at: Callable[[int], Sequence[Shard]]
    division: Division

    def __post_init__(self) -> None:
        self._rank, self._ranks = dist.get_rank(), dist.get_world_size()
        self._team, self._member = divmod(self._rank, self.division.members)
        self._teammates, _ = dist.new_subgroups(self.division.members)
        self._device = next(self.network.parameters()).device
        self._objective = DistributedDataParallel(_Objective(self.network, self.loss_of))

    @contextmanager
    def dividing(self) -> Iterator[None]:
        """In this block the network still takes a whole shard and answers for it, but runs only this rank's scenes."""
        with ExitStack() as stack:
            stack.enter_context(self.network.register_forward_pre_hook(self._divide))
            stack.enter_context(self.network.register_forward_hook(self._join))
            for layer in self.network.modules():
                if isinstance(layer, BatchNorm):
                    stack.callback(setattr, layer, "across_ranks", None)
                    layer.across_ranks = partial(normalise, self._team, self.division.teams)
            yield

    def rounds_at(self, step: int) -> list[Round]:
        """A batch follows from one stream of random numbers and cannot be made in parts, so ranks take turns."""
        maker, teams = step % self._ranks, self.division.teams
        shards = self.shards_at(step) if maker == self._rank else []
        return [Round(maker, shards[turn * teams :][:teams]) for turn in range(self.division.rounds)]

    def loss(self, work: Round) -> Tensor:
        """Its value is the mean over the round's shards. So is its gradient, once DDP has averaged those of all."""
        for team, shard in enumerate(self._received(work)):
            if team == self._team:
                own = self._objective(shard)
            elif isinstance(backbone := self.network.backbone, Ptv3):
                backbone.draw(Sites(shard.voxels.grid, shard.voxels.batch))  # Keeps the generators in step.
        return own - own.detach() + summed(own.detach()) / self._ranks

    def _received(self, work: Round) -> list[Shard]:
        sent = [shard.tensors() for shard in work.shards] or [[]] * self.division.teams
        return [Shard.from_tensors(broadcast(tensors, work.maker, self._device)) for tensors in sent]

    def _divide(self, network: nn.Module, inputs: tuple[Voxels]) -> tuple[Part]:
        (whole,) = inputs
        scenes = np.array_split(np.arange(int(whole.batch[-1]) + 1), self.division.members)[self._member]
        return (Part.of(whole, range(scenes[0], scenes[-1] + 1)),)

    def _join(self, network: nn.Module, inputs: tuple[Part], output: Tensor | tuple[Tensor, ...]) -> object:
        """Lovász's loss ranks all of a shard's voxels, so each member gets all the answers, and computes all losses."""
        if isinstance(output, tuple):
            return tuple(self._join(network, inputs, one) for one in output)
        (part,) = inputs
        rows = rows_of(part.scenes, part.whole.batch)
        return summed(nn.functional.pad(output, (0, 0, rows.start, len(part.whole) - rows.stop)), self._teammates)


class _Objective(nn.Module):
    """DDP must see the whole pass, from shard to loss, as one call."""

    def __init__(self, network: nn.Module, loss_of: Callable[[Shard], Tensor]) -> None:
        super().__init__()
        self.network, self.loss_of = network, loss_of

    def forward(self, shard: Shard) -> Tensor:
        return self.loss_of(shard)
