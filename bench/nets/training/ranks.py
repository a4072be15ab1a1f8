"""The processes that train one network together, and how they talk. Nothing that they send is pickled."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_PATIENCE = timedelta(days=20)
"""Fitting a split can take days. A rank that dies is no cause to wait, since torchrun then ends the rest."""


@dataclass(frozen=True)
class Ranks:
    """Rank 0 leads. It never waits to be heard, so it is free to wait for a cache entry, or to find one and finish."""

    store: dist.Store
    rank: int
    count: int

    def tell(self, topic: str, message: Any) -> None:
        """What was first said on a topic stands."""
        self.store.compare_set(topic, "", json.dumps(message))

    def hear(self, topic: str) -> Any:
        self.store.wait([topic], _PATIENCE)
        return json.loads(self.store.get(topic))

    @contextmanager
    def connected(self, device: torch.device) -> Iterator[None]:
        """Collectives work in this block. After an error they are left open, as closing could wait for ever."""
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=self.store, rank=self.rank, world_size=self.count)
        yield
        dist.destroy_process_group()


def summed(tensor: Tensor, group: dist.ProcessGroup | None = None) -> Tensor:
    """Over the ranks, differentiably."""
    return _Sum.apply(tensor, group)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: dist.ProcessGroup | None) -> Tensor:
        ctx.group, total = group, tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor, None]:
        return summed(d_total, ctx.group), None


def broadcast(tensors: Sequence[Tensor], source: int, device: torch.device) -> list[Tensor]:
    """The tensors of the rank `source`, on `device`. The other ranks give none, and need not know their shapes."""
    layout = json.dumps([(str(tensor.dtype).removeprefix("torch."), tensor.shape) for tensor in tensors]).encode()
    dist.broadcast(length := torch.tensor(len(layout)), source)
    dist.broadcast(text := torch.tensor(list(layout), dtype=torch.uint8).resize_(int(length)), source)
    received = [tensor.to(device).contiguous() for tensor in tensors] or [
        torch.empty(shape, dtype=getattr(torch, kind), device=device) for kind, shape in json.loads(bytes(text.numpy()))
    ]
    for tensor in received:
        dist.broadcast(tensor, source)
    return received
