"""`Tracer`'s answers for 3D Gaussians on CUDA, from gsplat's projection, binning and compositing."""

from copy import copy
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int, Int32
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.camera_tensors import camera_tensors
from bench.splat.constants import DILATION, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE, NEAR
from bench.splat.tiles import SIDE
from bench.splat.weights import BlendWeights

Indices = Int[np.ndarray, "rays"]

_PAIRS_AT_ONCE = 2**24  # of a ray and a splat in its tile; about 1 GB


class CudaTracer:
    def __init__(self, gaussians: Gaussians, camera: Camera, layers: Int[np.ndarray, "n"] | None = None) -> None:
        import gsplat

        self.camera, self._device = camera, gaussians.means.device
        self._across, self._down = -(-camera.width // SIDE), -(-camera.height // SIDE)
        self._opacities = gaussians.opacities
        pose, intrinsics, _ = camera_tensors(camera, self._device)
        shapes = (gaussians.means, None, gaussians.rotations, gaussians.scales)
        radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
            *shapes, pose, intrinsics, camera.width, camera.height, DILATION, NEAR, opacities=self._opacities
        )
        self._centres, self._conics = centres[0], conics[0]
        layer = self._tensor(layers) if layers is not None else torch.zeros_like(radii[0, :, 0], dtype=torch.long)
        radii = radii * (layer >= 0)[:, None]
        _, codes, splats = gsplat.isect_tiles(centres, radii, depths, SIDE, self._across, self._down)
        self._list(layer, codes >> 32, splats)  # A code holds the tile above the depth.

    def layered(self, layers: Int[np.ndarray, "n"]) -> Self:
        tracer, layer = copy(self), self._tensor(layers)
        drawn = layer[self._splats] >= 0
        tracer._list(layer, self._keys[drawn], self._splats[drawn])
        return tracer

    def silhouettes(self, min_alpha: float) -> tuple[Indices, Indices]:
        import gsplat

        if not len(self._keys):
            return np.empty(0, np.int32), np.empty(0, np.int32)
        # Each occupied tile of each layer is drawn as an image of its own.
        keys, counts = self._keys.unique_consecutive(return_counts=True)
        opacities = self._opacities[self._splats]
        _, alpha = gsplat.rasterize_to_pixels(
            self._centres[self._splats] - self._corners(self._keys),
            self._conics[self._splats],
            opacities[:, None],
            opacities,
            *(SIDE,) * 3,
            (counts.cumsum(0) - counts).int()[:, None, None],
            torch.arange(len(opacities), dtype=torch.int32, device=self._device),
            packed=True,
        )
        tile, row, column = (alpha[..., 0] > min_alpha).nonzero(as_tuple=True)
        x, y = (self._corners(keys)[tile] + torch.stack([column, row], dim=1)).unbind(1)
        found = torch.stack([keys[tile] // (self._across * self._down), y * self.camera.width + x]).int()
        layers, pixels = found[:, (x < self.camera.width) & (y < self.camera.height)].cpu().numpy()
        return layers, pixels

    def heaviest(self) -> Int32[np.ndarray, "height width"]:
        import gsplat

        width, height = self.camera.width, self.camera.height
        bounds = torch.searchsorted(self._keys, torch.arange(self._across * self._down + 1, device=self._device))
        offsets, listed = bounds[:-1].int().view(1, self._down, self._across), self._splats[: int(bounds[-1])]
        light = torch.ones(1, height, width, device=self._device)
        splats = (self._centres[None], self._conics[None], self._opacities[None])
        met, pixels, _ = gsplat.rasterize_to_indices_in_range(
            0, 2**20, light, *splats, width, height, SIDE, offsets, listed
        )
        weights = _blended(self._alpha(met, pixels), pixels)
        # Positive floats order as their bits do, so the greatest code holds the Gaussian of greatest weight.
        codes = (weights.view(torch.int32).long() << 32 | met).where(weights > 0, -1)
        greatest = codes.new_full((height * width,), -1).scatter_reduce_(0, pixels, codes, "amax")
        return greatest.int().view(height, width).cpu().numpy()

    def weights(self, pixels: Indices, layers: Indices | int = 0, min_weight: float = 0.0) -> BlendWeights:
        at = self._tensor(pixels)
        y, x = at // self.camera.width, at % self.camera.width
        keys = (self._tensor(layers) * self._down + y // SIDE) * self._across + x // SIDE
        firsts = torch.searchsorted(self._keys, keys)
        counts = torch.searchsorted(self._keys, keys, right=True) - firsts
        batches = (counts.cumsum(0) // _PAIRS_AT_ONCE).unique_consecutive(return_counts=True)[1].tolist()
        parts = []
        for batch in torch.arange(len(at), device=self._device).split(batches or [0]):
            sizes = counts[batch]
            own = torch.repeat_interleave(sizes)
            entries = torch.arange(len(own), device=self._device) + (firsts[batch] - sizes.cumsum(0) + sizes)[own]
            rays, met = batch[own], self._splats[entries]
            alpha = self._alpha(met, at[rays])
            hits = alpha.nonzero()[:, 0]
            rays, met, values = rays[hits], met[hits], _blended(alpha[hits], rays[hits])
            kept = (values > min_weight).nonzero()[:, 0]
            parts.append((rays[kept], met[kept], values[kept]))
        rays, met, values = map(torch.cat, zip(*parts, strict=True))
        gaussians, columns = met.long().unique(return_inverse=True)
        starts = torch.searchsorted(rays, torch.arange(len(at) + 1, device=self._device))
        return BlendWeights(gaussians, starts, columns.int(), values)

    def _list(self, layer: Int[Tensor, "n"], tiles: Int[Tensor, "entries"], splats: Int[Tensor, "entries"]) -> None:
        """As in `Tiles`. A stable sort keeps the order of depth."""
        self._keys, order = (layer[splats] * self._across * self._down + tiles).sort(stable=True)
        self._splats = splats[order]

    def _tensor(self, indices: np.ndarray | int) -> Int[Tensor, "..."]:
        return torch.tensor(np.asarray(indices), device=self._device).long()

    def _corners(self, keys: Int[Tensor, "n"]) -> Int[Tensor, "n 2"]:
        return SIDE * torch.stack([keys % self._across, keys // self._across % self._down], dim=1)

    def _alpha(self, splats: Int[Tensor, "pairs"], pixels: Int[Tensor, "pairs"]) -> Float[Tensor, "pairs"]:
        (x, y), (a, b, c) = self._centres[splats].unbind(1), self._conics[splats].unbind(1)
        dx, dy = pixels % self.camera.width + 0.5 - x, pixels // self.camera.width + 0.5 - y
        alpha = self._opacities[splats] * torch.exp(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)
        return alpha.clamp(max=MAX_ALPHA) * (alpha >= MIN_ALPHA)


def _blended(alpha: Float[Tensor, "pairs"], rays: Int[Tensor, "pairs"]) -> Float[Tensor, "pairs"]:
    """alpha x T, for pairs sorted by ray and then front to back."""
    # One running sum serves every ray, which takes double precision.
    dimming = torch.log1p(-alpha.double())
    before = dimming.cumsum(0) - dimming
    transmittance = (before - before[torch.searchsorted(rays, rays)]).exp().float()
    return alpha * transmittance * (transmittance * (1 - alpha) >= MIN_TRANSMITTANCE)
