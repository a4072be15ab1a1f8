"""What frozen Gaussians look like from one camera: silhouettes, the Gaussian that each pixel shows, blend weights."""

import numpy as np
import torch
from jaxtyping import Int, Int32
from numba import prange

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.compositing import blend, composite, has_stopped
from bench.splat.lanes import WIDTH, compiled, filled, inlined, load, ramp, store, threaded, total, where
from bench.splat.projection import as_array
from bench.splat.render import project_into_tiles
from bench.splat.splats import Splats, as_splats, meet, splat_at
from bench.splat.tiles import SIDE, Tiles, corner, shuffled
from bench.splat.weights import BlendWeights

Indices = Int[np.ndarray, "rays"]


def tracer_for(gaussians: Gaussians, camera: Camera, layers: Int[np.ndarray, "n"] | None = None) -> "Tracer":
    """The way to get a tracer. As with `render`, give it Gaussians that are on the device which should do the work."""
    return Tracer(gaussians, camera, layers)


class Tracer:
    """Projects once, then answers for any pixels, which are numbered row by row. It runs on the CPU.

    With `layers`, each Gaussian belongs to one (or, at -1, to none), and each layer is drawn alone: nothing in another
    layer hides it. One pass then serves every cluster of a scene.
    """

    def __init__(self, gaussians: Gaussians, camera: Camera, layers: Int[np.ndarray, "n"] | None = None) -> None:
        self.camera, self._device = camera, gaussians.means.device
        splats, _, self._tiles, _ = project_into_tiles(gaussians.to("cpu"), camera, layers)
        self._splats = as_splats(as_array(splats))

    def silhouettes(self, min_alpha: float) -> tuple[Indices, Indices]:
        """Every (layer, pixel) at which the layer's alpha exceeds `min_alpha`, tile by tile."""
        rows = torch.from_numpy(self._splats.rows)
        alpha = composite(rows, torch.zeros(len(rows), 0), self._tiles)
        return _opaque_pixels(alpha[:, 0].numpy() > min_alpha, self._tiles, self.camera.width, self.camera.height)

    def heaviest(self) -> Int32[np.ndarray, "height width"]:
        """The Gaussian of greatest weight in each pixel of layer 0, or -1."""
        shown = np.full((self._tiles.down * SIDE, self._tiles.across * SIDE), -1, np.int32)
        _find_heaviest(self._splats, self._tiles, shown)
        return shown[: self.camera.height, : self.camera.width]

    def weights(self, pixels: Indices, layers: Indices | int = 0, min_weight: float = 0.0) -> BlendWeights:
        """One row of W for each of `pixels`, in its layer, without the entries of `min_weight` or less.

        They are on the Gaussians' device.
        """
        tiles = self._tiles
        y, x = np.divmod(pixels.astype(np.int64), self.camera.width)
        keys = (np.asarray(layers, np.int64) * tiles.down + y // SIDE) * tiles.across + x // SIDE
        order = np.argsort(keys, kind="stable")
        spans = np.stack([np.searchsorted(keys[order], tiles.keys, side) for side in ("left", "right")], axis=1)
        centres = np.pad(np.stack([x, y])[:, order] + 0.5, ((0, 0), (0, WIDTH))).astype(np.float32, order="C")
        rays = (order, spans, centres, min_weight)

        # The first pass counts each row's entries, and the second writes them.
        cursors = np.zeros(len(pixels), np.int64)
        _trace(self._splats, tiles, *rays, cursors, np.empty(0, np.int32), np.empty(0, np.float32))
        starts = np.append(0, cursors.cumsum())
        met, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _trace(self._splats, tiles, *rays, starts[:-1].copy(), met, values)

        is_met = np.zeros(len(self._splats.rows), bool)
        is_met[met] = True
        columns = (is_met.cumsum(dtype=np.int32) - 1)[met]
        return BlendWeights(*map(torch.from_numpy, (np.flatnonzero(is_met), starts, columns, values))).to(self._device)


@compiled
def _opaque_pixels(opaque: np.ndarray, tiles: Tiles, width: int, height: int) -> tuple[Indices, Indices]:
    layers, pixels = np.empty(np.count_nonzero(opaque), np.int32), np.empty(np.count_nonzero(opaque), np.int32)
    size = 0
    for tile in range(len(opaque)):
        left, top = corner(tiles, tile)
        layer = tiles.keys[tile] // (tiles.down * tiles.across)
        for row in range(min(SIDE, height - top)):
            for column in range(min(SIDE, width - left)):
                if opaque[tile, row, column]:
                    layers[size], pixels[size] = layer, (top + row) * width + left + column
                    size += 1
    return layers[:size], pixels[:size]


@threaded
def _find_heaviest(splats: Splats, tiles: Tiles, shown: np.ndarray) -> None:
    count = int(np.searchsorted(tiles.keys, tiles.down * tiles.across))
    for index in prange(count):
        _find_heaviest_in_tile(splats, tiles, shuffled(index, count), shown)


@inlined
def _find_heaviest_in_tile(splats: Splats, tiles: Tiles, tile: int, shown: np.ndarray) -> None:
    left, top = corner(tiles, tile)
    first = tiles.starts[tile]
    transmittance = np.ones((SIDE, SIDE), np.float32)
    greatest, place = np.zeros_like(transmittance), np.zeros_like(transmittance)
    for entry in range(first, tiles.starts[tile + 1]):
        if has_stopped(transmittance, entry):
            break
        splat = splat_at(splats, tiles.splats[entry])
        dx = ramp() + (left + 0.5 - splat.x)
        for row in range(tiles.rows[entry, 0], tiles.rows[entry, 1]):
            hit = meet(splat, dx, filled(top + row + 0.5 - splat.y))
            _, weight, light = blend(splat, hit, load(transmittance, (row, 0)))
            store(transmittance, (row, 0), light)
            is_greater = load(greatest, (row, 0)) < weight
            store(greatest, (row, 0), where(is_greater, weight, load(greatest, (row, 0))))
            store(place, (row, 0), where(is_greater, entry - first, load(place, (row, 0))))
    for row in range(SIDE):
        for column in range(SIDE):
            if greatest[row, column] > 0:
                shown[top + row, left + column] = tiles.splats[first + int(place[row, column])]


@threaded
def _trace(
    splats: Splats,
    tiles: Tiles,
    order: Indices,
    spans: np.ndarray,
    centres: np.ndarray,
    min_weight: float,
    cursors: np.ndarray,
    met: np.ndarray,
    values: np.ndarray,
) -> None:
    for index in prange(len(spans)):
        tile = shuffled(index, len(spans))
        for first in range(spans[tile, 0], spans[tile, 1], WIDTH):
            rays = order[first : min(first + WIDTH, spans[tile, 1])]
            listed = tiles.splats[tiles.starts[tile] : tiles.starts[tile + 1]]
            _trace_sixteen(splats, listed, rays, centres, first, min_weight, cursors, met, values)


@inlined
def _trace_sixteen(
    splats: Splats,
    listed: np.ndarray,
    rays: Indices,
    centres: np.ndarray,
    first: int,
    min_weight: float,
    cursors: np.ndarray,
    met: np.ndarray,
    values: np.ndarray,
) -> None:
    x, y = load(centres, (0, first)), load(centres, (1, first))
    transmittance = where(ramp() < len(rays), 1.0, 0.0)
    weights = np.empty(WIDTH, np.float32)
    for i in listed:
        splat = splat_at(splats, i)
        _, weight, transmittance = blend(splat, meet(splat, x - splat.x, y - splat.y), transmittance)
        weight = where(min_weight < weight, weight, 0.0)
        if total(weight) > 0:
            store(weights, (0,), weight)
            for lane, ray in enumerate(rays):
                if weights[lane] > 0:
                    if len(met):
                        met[cursors[ray]], values[cursors[ray]] = i, weights[lane]
                    cursors[ray] += 1
        elif total(transmittance) == 0:
            break
