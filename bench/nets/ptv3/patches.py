"""Voxels in the order of a curve, cut into the patches within which they attend."""

from dataclasses import dataclass

import torch
from jaxtyping import Int
from torch import Tensor

from bench.nets.serialisation import CURVES, MAX_DEPTH
from bench.nets.sparse.sites import Sites


@dataclass(frozen=True, eq=False)
class Patches:
    rows: list[Int[Tensor, "patches length"]]
    """Patches grouped by length: the full ones, then one for each scene too small to fill a patch."""
    places: Int[Tensor, "n"]
    """Where each voxel's own result lies among all those patches, end to end."""

    def reordered(self, order: Int[Tensor, "n"]) -> Patches:
        """The same cuts through the voxels `order[0], order[1], ...`."""
        places = torch.empty_like(self.places).scatter_(0, order, self.places)
        return Patches([order[rows] for rows in self.rows], places)


def cut_patches(batch: Int[Tensor, "n"], size: int) -> Patches:
    """A scene's last patch reaches back for context to fill it, so no patch needs padding or a mask."""
    full, short, first = [], [], 0
    for count in batch.unique_consecutive(return_counts=True)[1].tolist():
        if count < size:
            short.append(torch.arange(first, first + count, device=batch.device)[None])
        else:
            starts = torch.arange(0, count, size, device=batch.device).clamp_(max=count - size)
            full.append(first + starts[:, None] + torch.arange(size, device=batch.device))
        first += count
    groups = [torch.cat(full), *short] if full else short
    rows = torch.cat([group.flatten() for group in groups])
    places = torch.arange(len(rows), device=batch.device)
    return Patches(groups, places.new_empty(len(batch)).scatter_reduce_(0, rows, places, "amin", include_self=False))


class Level:
    """The geometry that the encoder's and the decoder's blocks share at one resolution."""

    def __init__(self, sites: Sites, codes: Int[Tensor, "4 n"], patch_size: int, curves: list[list[int]]) -> None:
        """`curves` has their order for this level, and then for each coarser one."""
        self.sites, self._codes, self._patch_size = sites, codes, patch_size
        self._curves, *self._coarser_curves = curves
        self._cuts = cut_patches(sites.batch, patch_size)
        self._patches: dict[int, Patches] = {}

    def patches(self, block: int) -> Patches:
        """Blocks take the curves in turn. Only those that some block takes are sorted."""
        curve = self._curves[block % len(CURVES)]
        if curve not in self._patches:
            keys = self.sites.batch << 3 * MAX_DEPTH | self._codes[curve]
            self._patches[curve] = self._cuts.reordered(keys.argsort(stable=True))
        return self._patches[curve]

    def halved(self) -> Level:
        halving = self.sites.halved
        codes = self._codes[:, halving.children[halving.starts]] >> 3
        return Level(halving.coarse, codes, self._patch_size, self._coarser_curves)
