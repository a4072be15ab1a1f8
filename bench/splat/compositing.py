"""Alpha compositing on the CPU, a row of sixteen pixels at a time, and its gradient."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor

from bench.splat.constants import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from bench.splat.lanes import Lanes, compiled, exp, filled, inlined, load, ramp, store, threaded, total, where
from bench.splat.projection import Splats, as_array
from bench.splat.tiles import SIDE, Tiles, corner, shuffled

Patches = Float[np.ndarray, "tiles channels+1 16 16"]
"""The blended features of each tile, and last its alpha."""


def composite(
    splats: Float[Tensor, "n 6"], features: Float[Tensor, "n channels"], tiles: Tiles
) -> Float[Tensor, "tiles channels+1 16 16"]:
    return _Composite.apply(splats, features, tiles)


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, splats: Tensor, features: Tensor, tiles: Tiles) -> Tensor:
        patches = torch.empty(len(tiles.keys), features.shape[1] + 1, SIDE, SIDE)
        # A tuple's length is part of its type, so the kernels are compiled with their channel loops unrolled.
        ctx.tiles, ctx.outputs = tiles, (0,) * patches.shape[1]
        _forward(as_array(splats), as_array(features), tiles, ctx.outputs, patches.numpy())
        ctx.save_for_backward(splats, features, patches)
        return patches

    @staticmethod
    def backward(ctx: Any, d_patches: Tensor) -> tuple[Tensor, Tensor, None]:
        splats, features, patches = map(as_array, ctx.saved_tensors)
        # Each entry's gradient is kept apart and summed in order, so the result does not depend on the threads.
        d_entries = torch.empty(len(ctx.tiles.splats), 6 + features.shape[1]).numpy()
        _backward(splats, features, ctx.tiles, ctx.outputs, patches, as_array(d_patches), d_entries)
        gradients = torch.from_numpy(_sum_by_splat(d_entries, ctx.tiles.splats, len(splats)))
        return gradients[:, :6], gradients[:, 6:], None


@inlined
def splat_at(splats: Splats, i: int) -> tuple[float, ...]:
    return splats[i, 0], splats[i, 1], splats[i, 2], splats[i, 3], splats[i, 4], splats[i, 5]


@inlined
def blend(splat: tuple[float, ...], dx: Lanes, dy: Lanes, transmittance: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """One step of compositing at offsets from a splat's centre: its alpha, its weight and the transmittance left.

    A pixel that has stopped is left with none.
    """
    _, _, a, b, c, opacity = splat
    alpha = opacity * exp(filled(a) * -0.5 * dx * dx + dy * (filled(c) * -0.5 * dy - b * dx))
    alpha = where(alpha < MIN_ALPHA, 0.0, where(alpha < MAX_ALPHA, alpha, MAX_ALPHA))
    weight = alpha * transmittance
    left = transmittance - weight
    continues = left >= MIN_TRANSMITTANCE
    return alpha, where(continues, weight, 0.0), where(continues, left, 0.0)


@inlined
def has_stopped(transmittance: np.ndarray, entry: int) -> bool:
    """Whether every pixel of a tile has. It is worth asking only now and then."""
    if entry % 16:
        return False
    light = filled(0.0)
    for row in range(SIDE):
        light += load(transmittance, (row, 0))
    return total(light) == 0


@threaded
def _forward(splats: Splats, features: np.ndarray, tiles: Tiles, outputs: tuple, patches: Patches) -> None:
    for index in prange(len(patches)):
        tile = shuffled(index, len(patches))
        _forward_tile(splats, features, tiles, tile, outputs, patches[tile])


@compiled
def _forward_tile(
    splats: Splats, features: np.ndarray, tiles: Tiles, tile: int, outputs: tuple, patch: np.ndarray
) -> None:
    channels = len(outputs) - 1
    left, top = corner(tiles, tile)
    transmittance = np.ones((SIDE, SIDE), np.float32)
    patch[:] = 0
    for entry in range(tiles.starts[tile], tiles.starts[tile + 1]):
        if has_stopped(transmittance, entry):
            break
        i = tiles.splats[entry]
        splat = splat_at(splats, i)
        dx, dy = ramp() + (left + 0.5 - splat[0]), filled(top + tiles.rows[entry, 0] + 0.5 - splat[1])
        for row in range(tiles.rows[entry, 0], tiles.rows[entry, 1]):
            _, weight, light = blend(splat, dx, dy, load(transmittance, (row, 0)))
            store(transmittance, (row, 0), light)
            for channel in range(channels):
                store(patch, (channel, row, 0), load(patch, (channel, row, 0)) + weight * features[i, channel])
            store(patch, (channels, row, 0), load(patch, (channels, row, 0)) + weight)
            dy += 1


@threaded
def _backward(
    splats: Splats,
    features: np.ndarray,
    tiles: Tiles,
    outputs: tuple,
    patches: Patches,
    d_patches: Patches,
    d_entries: np.ndarray,
) -> None:
    for index in prange(len(patches)):
        tile = shuffled(index, len(patches))
        _backward_tile(splats, features, tiles, tile, outputs, patches[tile], d_patches[tile], d_entries)


@compiled
def _backward_tile(
    splats: Splats,
    features: np.ndarray,
    tiles: Tiles,
    tile: int,
    outputs: tuple,
    patch: np.ndarray,
    d_patch: np.ndarray,
    d_entries: np.ndarray,
) -> None:
    """Front to back, like the forward pass. With g_i = dL/dw_i, dL/dalpha_i = (w_i g_i - alpha_i behind_i / (1 -
    alpha_i)) / alpha_i, where behind_i, the sum of w_j g_j over j > i, is what remains of the pixel's whole sum.
    """
    channels = len(outputs) - 1
    left, top = corner(tiles, tile)
    transmittance, behind = np.ones((SIDE, SIDE), np.float32), np.zeros((SIDE, SIDE), np.float32)
    for channel in range(channels + 1):
        for row in range(SIDE):
            product = load(patch, (channel, row, 0)) * load(d_patch, (channel, row, 0))
            store(behind, (row, 0), load(behind, (row, 0)) + product)
    d_feature = np.empty((channels, SIDE), np.float32)

    for entry in range(tiles.starts[tile], tiles.starts[tile + 1]):
        if has_stopped(transmittance, entry):
            d_entries[entry : tiles.starts[tile + 1]] = 0
            break
        i = tiles.splats[entry]
        splat = splat_at(splats, i)
        dx, dy = ramp() + (left + 0.5 - splat[0]), filled(top + tiles.rows[entry, 0] + 0.5 - splat[1])
        # The gradient of log alpha, summed down each column with weights 1, dy and dy^2.
        sum_0 = sum_1 = sum_2 = filled(0.0)
        for channel in range(channels):
            store(d_feature, (channel, 0), filled(0.0))
        for row in range(tiles.rows[entry, 0], tiles.rows[entry, 1]):
            alpha, weight, light = blend(splat, dx, dy, load(transmittance, (row, 0)))
            d_weight = load(d_patch, (channels, row, 0))
            for channel in range(channels):
                d_pixel = load(d_patch, (channel, row, 0))
                d_weight += d_pixel * features[i, channel]
                store(d_feature, (channel, 0), load(d_feature, (channel, 0)) + d_pixel * weight)
            rest = load(behind, (row, 0)) - weight * d_weight
            store(behind, (row, 0), rest)
            store(transmittance, (row, 0), light)
            d_log_alpha = weight * d_weight - rest * alpha / (1 - alpha)
            d_log_alpha = where(light < MIN_TRANSMITTANCE, 0.0, where(alpha < MAX_ALPHA, d_log_alpha, 0.0))
            sum_0, sum_1, sum_2 = sum_0 + d_log_alpha, sum_1 + d_log_alpha * dy, sum_2 + d_log_alpha * dy * dy
            dy += 1
        _, _, a, b, c, opacity = splat
        along_x, along_y = total(sum_0 * dx), total(sum_1)
        d_entries[entry, 0], d_entries[entry, 1] = a * along_x + b * along_y, b * along_x + c * along_y
        d_entries[entry, 2], d_entries[entry, 3] = -0.5 * total(sum_0 * dx * dx), -total(sum_1 * dx)
        d_entries[entry, 4], d_entries[entry, 5] = -0.5 * total(sum_2), total(sum_0) / opacity
        for channel in range(channels):
            d_entries[entry, 6 + channel] = total(load(d_feature, (channel, 0)))


@compiled
def _sum_by_splat(d_entries: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, d_entries.shape[1]), np.float32)
    for entry, i in enumerate(indices):
        for column in range(d_entries.shape[1]):
            sums[i, column] += d_entries[entry, column]
    return sums
