"""Dividing sorted tiles among layers, which spares projecting and sorting the same Gaussians again."""

import numpy as np
from jaxtyping import Int32

from bench.splat.lanes import compiled
from bench.splat.tiles import Tiles


@compiled
def in_layers(tiles: Tiles, layers: Int32[np.ndarray, "n"]) -> Tiles:
    """What `sort_into_tiles` gives with `layers`, from what it gave without."""
    area = tiles.down * tiles.across
    counts = np.zeros((layers.max() + 1) * area, np.int64)
    for tile, key in enumerate(tiles.keys):
        for splat in tiles.splats[tiles.starts[tile] : tiles.starts[tile + 1]]:
            if layers[splat] >= 0:
                counts[layers[splat] * area + key] += 1

    keys, cursors, size = np.flatnonzero(counts), np.cumsum(counts) - counts, counts.sum()
    starts = np.append(cursors[keys], size)
    splats, rows = np.empty(size, np.int32), np.empty((size, 2), np.uint8)
    for tile, key in enumerate(tiles.keys):
        for entry in range(tiles.starts[tile], tiles.starts[tile + 1]):
            splat = tiles.splats[entry]
            if layers[splat] >= 0:
                place = cursors[layers[splat] * area + key]
                cursors[layers[splat] * area + key] += 1
                splats[place], rows[place, 0], rows[place, 1] = splat, tiles.rows[entry, 0], tiles.rows[entry, 1]
    return Tiles(keys, starts, splats, rows, tiles.across, tiles.down)
