"""Space-filling curves, which put voxels that are near in space near in a list."""

import torch
from jaxtyping import Int
from torch import Tensor

from bench.errors import InputError

CURVES = ("z", "z-trans", "hilbert", "hilbert-trans")
MAX_DEPTH = 16


def curve_codes(grid: Int[Tensor, "n 3"], depth: int) -> Int[Tensor, "4 n"]:
    """Each cell's place along each of `CURVES` through a cube of side 2**depth. "trans" swaps x and y."""
    if depth > MAX_DEPTH:
        raise InputError(
            f"The scene is {int(grid.max()) + 1} voxels across, and PTv3 takes fewer than {2**MAX_DEPTH}. "
            "Check that it is in metres and has no stray points, or use larger voxels."
        )
    columns = grid.T.int()
    x, y, z = columns[[0, 1]], columns[[1, 0]], columns[[2, 2]]
    return torch.cat([_interleave(x, y, z), _hilbert(x, y, z, depth)])


def _interleave(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    bits = torch.stack([x, y, z]).long()
    for shift, mask in ((16, 0xFF0000FF), (8, 0xF00F00F00F), (4, 0x0C30C30C30C3), (2, 0x249249249249)):
        bits = (bits | bits << shift) & mask
    return bits[0] << 2 | bits[1] << 1 | bits[2]


def _hilbert(x: Tensor, y: Tensor, z: Tensor, depth: int) -> Tensor:
    """Skilling's method: undo each octant's reflections and swaps, then decode the Gray code."""
    axes = [x.clone(), y.clone(), z.clone()]
    for bit in range(depth - 1, 0, -1):
        below = (1 << bit) - 1
        for axis in axes:
            inverted = (axis >> bit & 1) * below
            exchanged = (axes[0] ^ axis) & (below ^ inverted)
            axes[0] ^= inverted | exchanged
            axis ^= exchanged
    code = _interleave(*axes)
    for shift in (1, 2, 4, 8, 16, 32):
        code ^= code >> shift
    return code
