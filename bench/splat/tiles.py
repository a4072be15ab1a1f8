"""Sorting splats into 16 x 16 tiles, front to back."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Int32, UInt8

from bench.scene.camera import Camera
from bench.splat.constants import MIN_ALPHA
from bench.splat.lanes import WIDTH, compiled, inlined

SIDE = WIDTH


class Tiles(NamedTuple):
    """Each splat belongs to one layer, and layers do not hide each other. Only occupied tiles are listed."""

    keys: Int[np.ndarray, "tiles"]
    """(layer * down + row) * across + column, ascending."""
    starts: Int[np.ndarray, "tiles+1"]
    """Where each tile's entries begin."""
    splats: Int32[np.ndarray, "entries"]
    rows: UInt8[np.ndarray, "entries 2"]
    """The range of the tile's pixel rows that the entry's splat touches."""
    across: int
    down: int


def sort_into_tiles(
    ellipses: Float[np.ndarray, "n 6"],
    depths: Float[np.ndarray, "n"],
    camera: Camera,
    layers: Int[np.ndarray, "n"] | None = None,
) -> Tiles:
    """Each splat lies within its `Ellipse`. Those in layer -1 are left out. With no `layers`, all are in layer 0."""
    layers = np.zeros(len(depths), np.int32) if layers is None else layers.astype(np.int32, copy=False)
    drawn = np.flatnonzero((depths > 0) & (layers >= 0))
    # Positive floats order as their bits do. With the index below them, one fast unstable sort breaks ties too.
    order = np.sort(depths[drawn].view(np.int32).astype(np.int64) << 32 | drawn) & 0xFFFFFFFF
    return _bin(ellipses.take(order, axis=0), order, layers[order], camera.width, camera.height)


@inlined
def corner(tiles: Tiles, tile: int) -> tuple[int, int]:
    key = tiles.keys[tile]
    return key % tiles.across * SIDE, key // tiles.across % tiles.down * SIDE


@inlined
def shuffled(index: int, count: int) -> int:
    """A permutation that gives each thread's run of indices its share of the busy tiles."""
    return int(np.int64(index) * 2_147_483_647 % count)


@inlined
def _pixel_range(low: float, high: float, size: int) -> tuple[int, int]:
    """The pixels whose centres lie between `low` and `high`."""
    return math.ceil(min(max(low - 0.5, 0), size)), math.floor(min(max(high + 0.5, 0), size))


@compiled
def _bin(splats: np.ndarray, order: np.ndarray, layers: np.ndarray, width: int, height: int) -> Tiles:
    across, down = -(-width // SIDE), -(-height // SIDE)
    # A splat is drawn inside the ellipse d' conic d = reach, where its alpha falls to MIN_ALPHA.
    ellipses = np.empty((len(splats), 3))
    capacity = 0
    for i in range(len(splats)):
        a, b, c = np.float64(splats[i, 2]), np.float64(splats[i, 3]), np.float64(splats[i, 4])
        reach = 2 * math.log(splats[i, 5] / MIN_ALPHA) + 1e-3
        stretch = reach / max(a * c - b * b, 1e-30)
        rx, ry = math.sqrt(stretch * c), math.sqrt(stretch * a)
        ellipses[i, 0], ellipses[i, 1], ellipses[i, 2] = reach, rx, ry
        capacity += int(min(2 * rx / SIDE + 2, across)) * int(min(2 * ry / SIDE + 2, down))

    entries = np.empty((capacity, 3), np.int32)
    counts = np.zeros((layers.max() + 1 if len(layers) else 0) * down * across, np.int64)
    size = 0
    for i in range(len(splats)):
        x, y, a, b, c = splats[i, 0], splats[i, 1], splats[i, 2], splats[i, 3], splats[i, 4]
        reach, rx, ry = ellipses[i, 0], ellipses[i, 1], ellipses[i, 2]
        left, right = _pixel_range(x - rx, x + rx, width)
        lowest_at, shear, height_squared, per_rx = -b * ry / a, b / c, reach / c, 1 / rx
        for column in range(left // SIDE, (right + SIDE - 1) // SIDE if left < right else 0):
            # Within this column the ellipse is lowest and highest at the x nearest to its own extremes.
            near, far = max(column * SIDE, left) + 0.5 - x, min(column * SIDE + SIDE, right) - 0.5 - x
            up, low = min(max(-lowest_at, near), far), min(max(lowest_at, near), far)
            top, bottom = _pixel_range(
                y - shear * up - math.sqrt(height_squared * max(0.0, 1 - (up * per_rx) ** 2)),
                y - shear * low + math.sqrt(height_squared * max(0.0, 1 - (low * per_rx) ** 2)),
                height,
            )
            for row in range(top // SIDE, (bottom + SIDE - 1) // SIDE if top < bottom else 0):
                key = (layers[i] * down + row) * across + column
                span = max(top - row * SIDE, 0) << 8 | min(bottom - row * SIDE, SIDE)
                entries[size, 0], entries[size, 1], entries[size, 2] = key, order[i], span
                counts[key] += 1
                size += 1

    keys, cursors = np.flatnonzero(counts), np.cumsum(counts) - counts
    starts = np.append(cursors[keys], size)
    indices, rows = np.empty(size, np.int32), np.empty((size, 2), np.uint8)
    for entry in range(size):
        place = cursors[entries[entry, 0]]
        cursors[entries[entry, 0]] += 1
        indices[place], rows[place, 0], rows[place, 1] = entries[entry, 1], entries[entry, 2] >> 8, entries[entry, 2]
    return Tiles(keys, starts, indices, rows, across, down)
