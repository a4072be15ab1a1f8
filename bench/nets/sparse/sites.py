"""The occupied cells of one level of a network, and the tables that its layers share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import pad

from bench.errors import InputError
from bench.nets.sparse.kernels import merge_neighbours
from bench.nets.sparse.pairs import Pairs


class Sites:
    """Where several rows share a cell, each is its own centre and the first stands for them as a neighbour."""

    def __init__(self, grid: Int[Tensor, "n 3"], batch: Int[Tensor, "n"]) -> None:
        self.grid, self.batch = grid.long(), batch.long()
        self._neighbours: dict[int, Pairs] = {}
        self.spconv_tables: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self.grid)

    @cached_property
    def shape(self) -> list[int]:
        """Scenes, then cells along x, y and z."""
        if not len(self) or self.grid.min() < 0:
            raise ValueError("Sites need at least one voxel, and cell indices that are not negative.")
        return [int(self.batch.max()) + 1, *(self.grid.amax(0) + 1).tolist()]

    def neighbours(self, size: int) -> Pairs:
        """The pairs of a submanifold convolution of odd `size`."""
        if size not in self._neighbours:
            keys, strides = self._keys(self.grid, margin=size // 2)
            window = torch.arange(size) - size // 2
            steps = (torch.cartesian_prod(window, window, window) * torch.tensor(strides)).sum(1)
            find = merge_neighbours if keys.is_cpu else search_neighbours
            self._neighbours[size] = Pairs(*find(keys, steps), len(self), len(self))
        return self._neighbours[size]

    @cached_property
    def halved(self) -> Halving:
        keys, _ = self._keys(self.grid >> 1, margin=0)
        keys, children = keys.sort(stable=True)
        _, ranks, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        starts = counts.cumsum(0) - counts
        eldest = children[starts]
        parents = torch.empty_like(ranks).scatter_(0, children, ranks)
        return Halving(Sites(self.grid[eldest] >> 1, self.batch[eldest]), parents, children, starts)

    @cached_property
    def to_parents(self) -> Pairs:
        """The pairs of a convolution of size and stride 2."""
        x, y, z = (self.grid & 1).unbind(1)
        taps = 4 * x + 2 * y + z
        rows = taps.argsort(stable=True)
        bounds = _one_region(taps.bincount(minlength=8))
        return Pairs(rows, self.halved.parents[rows], bounds, len(self), len(self.halved.coarse))

    def _keys(self, grid: Tensor, margin: int) -> tuple[Int[Tensor, "n"], tuple[int, int, int]]:
        """A number for each cell, and what a step along each axis adds. The margin stops steps wrapping round."""
        scenes, *extents = self.shape
        nx, ny, nz = (extent + margin for extent in extents)
        if math.prod((scenes + 1, nx, ny, nz)) >= 2**62:
            raise InputError(f"The scene spans {extents} cells, too many to index. Remove stray points far from it.")
        x, y, z = grid.unbind(1)
        return ((self.batch * nx + x) * ny + y) * nz + z, (ny * nz, nz, 1)


@dataclass(frozen=True, eq=False)
class Halving:
    """Sites gathered into cells of twice the size."""

    coarse: Sites
    parents: Int[Tensor, "fine"]
    children: Int[Tensor, "fine"]
    """Fine rows, grouped by parent."""
    starts: Int[Tensor, "coarse"]
    """Where each parent's children begin."""


def search_neighbours(keys: Int[Tensor, "n"], steps: Int[Tensor, "taps"]) -> tuple[Tensor, Tensor, Tensor]:
    """Sources, targets and bounds of the pairs whose keys differ by each step, by binary search on any device."""
    keys, rows = keys.sort(stable=True)
    wanted = steps.to(keys.device)[:, None] + keys
    places = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
    places[len(steps) // 2] = torch.arange(len(keys), device=keys.device)
    found = keys[places] == wanted
    taps, targets = found.nonzero(as_tuple=True)
    return rows[places[taps, targets]], rows[targets], _one_region(found.sum(1))


def _one_region(counts: Int[Tensor, "taps"]) -> Int[Tensor, "taps 2"]:
    return pad(counts.cumsum(0), (1, 0)).unfold(0, 2, 1).cpu()
