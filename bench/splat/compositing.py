"""Alpha compositing on the CPU, a row of sixteen pixels at a time, and its gradient."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor

from bench.splat.constants import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from bench.splat.lanes import Lanes, compiled, exp, filled, inlined, load, ramp, store, threaded, total, where
from bench.splat.projection import as_array
from bench.splat.splats import Splat, Splats, add_row, as_splats, meet, no_sums, splat_at, write_gradient
from bench.splat.tiles import SIDE, Tiles, corner, shuffled

Patches = Float[np.ndarray, "tiles planes 16 16"]
"""The blended features of each tile, its alpha, and any moments of depth."""


def composite(
    splats: Float[Tensor, "n fields"], features: Float[Tensor, "n channels"], tiles: Tiles, with_depth: bool = False
) -> Float[Tensor, "tiles planes 16 16"]:
    """`with_depth` also blends z, 1 / z and 1 / z^2, for the depth z at which each ray meets each disc."""
    # A tuple's length is part of its type, so the kernels are compiled with their channel loops unrolled.
    return _Composite.apply(splats, features, tiles, ((0,) * (features.shape[1] + 1), (0,) * 3 * with_depth))


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, splats: Tensor, features: Tensor, tiles: Tiles, planes: tuple[tuple, tuple]) -> Tensor:
        patches = torch.empty(len(tiles.keys), sum(map(len, planes)), SIDE, SIDE)
        ctx.tiles, ctx.planes = tiles, planes
        _forward(as_splats(as_array(splats)), as_array(features), tiles, *planes, patches.numpy())
        ctx.save_for_backward(splats, features, patches)
        return patches

    @staticmethod
    def backward(ctx: Any, d_patches: Tensor) -> tuple[Tensor, Tensor, None, None]:
        splats, features, patches = map(as_array, ctx.saved_tensors)
        # Each entry's gradient is kept apart and summed in order, so the result does not depend on the threads.
        fields, (outputs, moments) = splats.shape[1], ctx.planes
        d_entries = torch.empty(len(ctx.tiles.splats), fields + features.shape[1]).numpy()
        _backward(as_splats(splats), features, ctx.tiles, outputs, moments, patches, as_array(d_patches), d_entries)
        gradients = torch.from_numpy(_sum_by_splat(d_entries, ctx.tiles.splats, len(splats)))
        return gradients[:, :fields], gradients[:, fields:], None, None


@inlined
def blend(splat: Splat, hit: tuple, transmittance: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """One step of compositing where rays `meet` a splat: its alpha, its weight and the transmittance left.

    A pixel that has stopped is left with none.
    """
    alpha = splat.opacity * exp(hit[0])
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
def _forward(
    splats: Splats, features: np.ndarray, tiles: Tiles, outputs: tuple, moments: tuple, patches: Patches
) -> None:
    for index in prange(len(patches)):
        tile = shuffled(index, len(patches))
        _forward_tile(splats, features, tiles, tile, outputs, moments, patches[tile])


@inlined
def _forward_tile(
    splats: Splats, features: np.ndarray, tiles: Tiles, tile: int, outputs: tuple, moments: tuple, patch: np.ndarray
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
        dx, dy = ramp() + (left + 0.5 - splat.x), filled(top + tiles.rows[entry, 0] + 0.5 - splat.y)
        for row in range(tiles.rows[entry, 0], tiles.rows[entry, 1]):
            hit = meet(splat, dx, dy)
            _, weight, light = blend(splat, hit, load(transmittance, (row, 0)))
            store(transmittance, (row, 0), light)
            for channel in range(channels):
                store(patch, (channel, row, 0), load(patch, (channel, row, 0)) + weight * features[i, channel])
            store(patch, (channels, row, 0), load(patch, (channels, row, 0)) + weight)
            if len(moments):
                for plane, moment in enumerate((hit[1], hit[2], hit[2] * hit[2]), channels + 1):
                    store(patch, (plane, row, 0), load(patch, (plane, row, 0)) + weight * moment)
            dy += 1


@threaded
def _backward(
    splats: Splats,
    features: np.ndarray,
    tiles: Tiles,
    outputs: tuple,
    moments: tuple,
    patches: Patches,
    d_patches: Patches,
    d_entries: np.ndarray,
) -> None:
    for index in prange(len(patches)):
        tile = shuffled(index, len(patches))
        _backward_tile(splats, features, tiles, tile, outputs, moments, patches[tile], d_patches[tile], d_entries)


@inlined
def _backward_tile(
    splats: Splats,
    features: np.ndarray,
    tiles: Tiles,
    tile: int,
    outputs: tuple,
    moments: tuple,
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
    for channel in range(len(outputs) + len(moments)):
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
        dx, dy = ramp() + (left + 0.5 - splat.x), filled(top + tiles.rows[entry, 0] + 0.5 - splat.y)
        sums = no_sums(splat)
        for channel in range(channels):
            store(d_feature, (channel, 0), filled(0.0))
        for row in range(tiles.rows[entry, 0], tiles.rows[entry, 1]):
            hit = meet(splat, dx, dy)
            alpha, weight, light = blend(splat, hit, load(transmittance, (row, 0)))
            d_weight = load(d_patch, (channels, row, 0))
            for channel in range(channels):
                d_pixel = load(d_patch, (channel, row, 0))
                d_weight += d_pixel * features[i, channel]
                store(d_feature, (channel, 0), load(d_feature, (channel, 0)) + d_pixel * weight)
            d_log_depth = filled(0.0)
            if len(moments):
                far = load(d_patch, (channels + 1, row, 0)) * hit[1]
                near = load(d_patch, (channels + 2, row, 0)) * hit[2]
                squared = load(d_patch, (channels + 3, row, 0)) * hit[2] * hit[2]
                d_weight += far + near + squared
                d_log_depth = weight * (far - near - 2 * squared)
            rest = load(behind, (row, 0)) - weight * d_weight
            store(behind, (row, 0), rest)
            store(transmittance, (row, 0), light)
            d_log_alpha = weight * d_weight - rest * alpha / (1 - alpha)
            d_log_alpha = where(light < MIN_TRANSMITTANCE, 0.0, where(alpha < MAX_ALPHA, d_log_alpha, 0.0))
            sums = add_row(splat, sums, hit, dy, d_log_alpha, d_log_depth)
            dy += 1
        write_gradient(splat, sums, dx, d_entries, entry)
        for channel in range(channels):
            d_entries[entry, len(splat) + channel] = total(load(d_feature, (channel, 0)))


@compiled
def _sum_by_splat(d_entries: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, d_entries.shape[1]), np.float32)
    for entry, i in enumerate(indices):
        for column in range(d_entries.shape[1]):
            sums[i, column] += d_entries[entry, column]
    return sums
