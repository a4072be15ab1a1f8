"""Voxels to test networks on."""

import torch

from bench.nets.voxels import Voxels


def random_voxels(counts=(300,), side=12, channels=6, seed=0):
    """Scenes of distinct cells, in random order."""
    generator = torch.Generator().manual_seed(seed)
    cells = torch.cat([torch.randperm(side**3, generator=generator)[:count] for count in counts])
    grid = torch.stack(torch.unravel_index(cells, (side,) * 3), dim=1)
    batch = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Voxels(grid * 0.05, grid, torch.randn(len(grid), channels, generator=generator), batch)


def surface_voxels(count, channels=6):
    """A rolling sheet, with about as many neighbours to a voxel as a scanned room has, in random order."""
    generator = torch.Generator().manual_seed(0)
    side = int(count**0.5) + 1
    x, y = torch.unravel_index(torch.randperm(side**2, generator=generator)[:count], (side, side))
    grid = torch.stack([x, y, (20 + 9 * (x / 11).sin() + 9 * (y / 13).cos()).long()], dim=1)
    return Voxels(grid * 0.02, grid, torch.randn(count, channels, generator=generator), torch.zeros_like(x))
