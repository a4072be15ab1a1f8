"""Questions about every pixel that are settled long before its light runs out, so cost less than a rendering."""

import numpy as np
from jaxtyping import Float, Int32
from numba import prange

from bench.splat.compositing import blend
from bench.splat.lanes import filled, inlined, load, ramp, store, threaded, total, where
from bench.splat.splats import Splats, meet, splat_at
from bench.splat.tiles import SIDE, Tiles, corner, shuffled

Patch = Float[np.ndarray, "16 16"]

_ENTRIES_BETWEEN_CHECKS = 16


@threaded
def find_opaque(
    splats: Splats, tiles: Tiles, min_alpha: float, width: int, height: int
) -> tuple[Int32[np.ndarray, "found"], Int32[np.ndarray, "found"]]:
    """The layers and the pixels, tile by tile."""
    light = np.empty((len(tiles.keys), SIDE, SIDE), np.float32)
    for index in prange(len(light)):
        tile = shuffled(index, len(light))
        _find_light_in_tile(splats, tiles, tile, 1 - min_alpha, light[tile])
    return _darker_pixels(light, np.float32(1 - min_alpha), tiles, width, height)


@threaded
def find_heaviest(splats: Splats, tiles: Tiles, shown: Int32[np.ndarray, "height width"]) -> None:
    """`shown` is padded to whole tiles, and left as it is where nothing of layer 0 is drawn."""
    count = int(np.searchsorted(tiles.keys, tiles.down * tiles.across))
    for index in prange(count):
        _find_heaviest_in_tile(splats, tiles, shuffled(index, count), shown)


@inlined
def _find_light_in_tile(splats: Splats, tiles: Tiles, tile: int, floor: float, light: Patch) -> None:
    """The transmittance, wherever it stays at `floor` or above."""
    floors = np.full((SIDE, SIDE), floor, np.float32)
    _survey(splats, tiles, tile, light, floors, floors[:0])


@inlined
def _find_heaviest_in_tile(splats: Splats, tiles: Tiles, tile: int, shown: np.ndarray) -> None:
    patches = np.zeros((3, SIDE, SIDE), np.float32)
    light, greatest, places = patches[0], patches[1], patches[2]
    _survey(splats, tiles, tile, light, greatest, places)
    left, top = corner(tiles, tile)
    for row in range(SIDE):
        for column in range(SIDE):
            if greatest[row, column] > 0:
                shown[top + row, left + column] = tiles.splats[tiles.starts[tile] + int(places[row, column])]


@inlined
def _survey(splats: Splats, tiles: Tiles, tile: int, light: Patch, floors: Patch, places: Patch) -> None:
    """Composite each row until its light is under its `floors`.

    Unless `places` is empty, a floor rises to the pixel's greatest weight, whose place in the tile's list is noted.
    """
    left, top = corner(tiles, tile)
    first, open_rows = tiles.starts[tile], 0
    light[:] = 1
    for place in range(tiles.starts[tile + 1] - first):
        if place % _ENTRIES_BETWEEN_CHECKS == 0:
            open_rows = _open_rows(light, floors)
            if not open_rows:
                break
        start, stop = np.int64(tiles.rows[first + place, 0]), np.int64(tiles.rows[first + place, 1])
        if not open_rows & ((1 << stop) - (1 << start)):
            continue
        splat = splat_at(splats, tiles.splats[first + place])
        dx, dy, here = ramp() + (left + 0.5 - splat.x), filled(top + start + 0.5 - splat.y), filled(place)
        for row in range(start, stop):
            if open_rows >> row & 1:
                _, weight, rest = blend(splat, meet(splat, dx, dy), load(light, (row, 0)))
                store(light, (row, 0), rest)
                if len(places):
                    is_greater = load(floors, (row, 0)) < weight
                    store(floors, (row, 0), where(is_greater, weight, load(floors, (row, 0))))
                    store(places, (row, 0), where(is_greater, here, load(places, (row, 0))))
            dy += 1


@inlined
def _open_rows(light: Patch, floors: Patch) -> int:
    """A bit for each row in which some pixel's light is not under its floor."""
    rows = 0
    for row in range(SIDE):
        rows |= (total(where(load(light, (row, 0)) < load(floors, (row, 0)), 0.0, 1.0)) > 0) << row
    return rows


@inlined
def _darker_pixels(light: np.ndarray, floor: np.float32, tiles: Tiles, width: int, height: int) -> tuple:
    layers, pixels = np.empty(light.size, np.int32), np.empty(light.size, np.int32)
    size = 0
    for tile in range(len(light)):
        left, top = corner(tiles, tile)
        layer = tiles.keys[tile] // (tiles.down * tiles.across)
        for row in range(min(SIDE, height - top)):
            for column in range(min(SIDE, width - left)):
                layers[size], pixels[size] = layer, (top + row) * width + left + column
                size += light[tile, row, column] < floor
    return layers[:size], pixels[:size]
