"""The blend weights of chosen rays, traced in bundles of sixteen that share a tile."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numba import prange

from bench.splat.compositing import blend
from bench.splat.lanes import WIDTH, compiled, inlined, load, ramp, store, threaded, total, where
from bench.splat.splats import Splats, meet, splat_at
from bench.splat.tiles import SIDE, Tiles, shuffled


class _Bundles(NamedTuple):
    tiles: Int[np.ndarray, "bundles"]
    sizes: Int[np.ndarray, "bundles"]
    rays: Int[np.ndarray, "bundles 16"]
    centres: Float[np.ndarray, "bundles 2 16"]


def trace_rays(
    splats: Splats,
    tiles: Tiles,
    layers: Int[np.ndarray, "rays"],
    y: Int[np.ndarray, "rays"],
    x: Int[np.ndarray, "rays"],
    min_weight: float,
) -> tuple[np.ndarray, ...]:
    """The fields of `BlendWeights`."""
    keys = (layers * tiles.down + y // SIDE) * tiles.across + x // SIDE
    order = np.argsort(keys, kind="stable")
    firsts, lasts = (np.searchsorted(keys[order], tiles.keys, side) for side in ("left", "right"))
    return _trace(splats, tiles, _bundled(order, firsts, lasts, y, x), len(keys), min_weight)


@compiled
def _bundled(order: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, y: np.ndarray, x: np.ndarray) -> _Bundles:
    count = ((lasts - firsts + WIDTH - 1) // WIDTH).sum()
    tiles, sizes = np.empty(count, np.int64), np.empty(count, np.int64)
    rays, centres = np.empty((count, WIDTH), np.int64), np.zeros((count, 2, WIDTH), np.float32)
    bundle = 0
    for tile in range(len(firsts)):
        for first in range(firsts[tile], lasts[tile], WIDTH):
            tiles[bundle], sizes[bundle] = tile, min(WIDTH, lasts[tile] - first)
            for lane in range(sizes[bundle]):
                ray = rays[bundle, lane] = order[first + lane]
                centres[bundle, 0, lane], centres[bundle, 1, lane] = x[ray] + 0.5, y[ray] + 0.5
            bundle += 1
    return _Bundles(tiles, sizes, rays, centres)


@threaded
def _trace(splats: Splats, tiles: Tiles, bundles: _Bundles, rays: int, min_weight: float) -> tuple:
    # A row's length is not known until it is traced, so each bundle keeps its entries until all can be joined.
    found = [np.empty((0, 2), np.int32) for _ in bundles.tiles]
    lengths = np.zeros(rays, np.int64)
    for index in prange(len(found)):
        bundle = shuffled(index, len(found))
        found[bundle] = _trace_bundle(splats, tiles, bundles, bundle, min_weight, lengths)
    return _joined(found, bundles, lengths, len(splats.rows))


@inlined
def _trace_bundle(
    splats: Splats, tiles: Tiles, bundles: _Bundles, bundle: int, min_weight: float, lengths: np.ndarray
) -> Int[np.ndarray, "entries 2"]:
    """Each entry's splat and the bits of its weight, ray by ray."""
    tile = bundles.tiles[bundle]
    listed = tiles.splats[tiles.starts[tile] : tiles.starts[tile + 1]]
    x, y = load(bundles.centres, (bundle, 0, 0)), load(bundles.centres, (bundle, 1, 0))
    light = where(ramp() < bundles.sizes[bundle], 1.0, 0.0)
    met, weights = np.empty(len(listed), np.int32), np.empty((len(listed), WIDTH), np.float32)
    hits, size = 0, 0
    for place, i in enumerate(listed):
        # No weight exceeds the light that is left.
        if place % 16 == 15 and total(where(min_weight < light, 1.0, 0.0)) == 0:
            break
        splat = splat_at(splats, i)
        _, weight, light = blend(splat, meet(splat, x - splat.x, y - splat.y), light)
        store(weights, (hits, 0), where(min_weight < weight, weight, 0.0))
        heavy = int(total(where(min_weight < weight, 1.0, 0.0)))
        met[hits] = i
        hits, size = hits + (heavy > 0), size + heavy

    # Writing every candidate, and stepping past only the real ones, spares a branch that cannot be predicted.
    entries, bits, size = np.empty((size + 1, 2), np.int32), weights.view(np.int32), 0
    for lane in range(bundles.sizes[bundle]):
        before = size
        for hit in range(hits):
            entries[np.uint64(size), 0], entries[np.uint64(size), 1] = met[hit], bits[hit, lane]
            size += bits[hit, lane] > 0
        lengths[bundles.rays[bundle, lane]] = size - before
    return entries[:size]


@inlined
def _joined(found: list, bundles: _Bundles, lengths: np.ndarray, splats: int) -> tuple:
    columns_of = np.zeros(splats, np.int32)
    for entries in found:
        for entry in range(len(entries)):
            columns_of[entries[entry, 0]] = 1
    gaussians = np.flatnonzero(columns_of)
    for column, gaussian in enumerate(gaussians):
        columns_of[gaussian] = column

    starts = np.append(0, lengths.cumsum())
    columns, bits = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    for bundle, entries in enumerate(found):
        entry = 0
        for ray in bundles.rays[bundle, : bundles.sizes[bundle]]:
            for place in range(starts[ray], starts[ray + 1]):
                columns[place], bits[place] = columns_of[entries[entry, 0]], entries[entry, 1]
                entry += 1
    return gaussians, starts, columns, bits.view(np.float32)
