"""What a network takes."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Voxels:
    """A batch of scenes, one after another. Rows may share a cell, as they do when Mix3D overlays two scenes."""

    coord: Float[Tensor, "n 3"]
    """In metres."""
    grid: Int[Tensor, "n 3"]
    """Cell indices, from zero."""
    features: Float[Tensor, "n channels"]
    batch: Int[Tensor, "n"]
    """The scene of each row, ascending."""

    def __len__(self) -> int:
        return len(self.grid)

    def to(self, device: torch.device | str) -> Voxels:
        return Voxels(*(tensor.to(device) for tensor in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Part(Voxels):
    """Some scenes of a batch, which a network treats as it would within the whole."""

    whole: Voxels
    scenes: range

    @classmethod
    def of(cls, whole: Voxels, scenes: range) -> Part:
        rows = rows_of(scenes, whole.batch)
        return cls(whole.coord[rows], whole.grid[rows], whole.features[rows], whole.batch[rows], whole, scenes)


def rows_of(scenes: range, batch: Int[Tensor, "n"]) -> slice:
    return slice(*torch.searchsorted(batch, batch.new_tensor([scenes.start, scenes.stop])).tolist())
