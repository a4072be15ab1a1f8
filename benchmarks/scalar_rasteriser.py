"""The peer of our compositing: the per-pixel tile loop of 3DGS (Kerbl et al., 2023, section 6), compiled, in float32.

It is given every advantage but SIMD and threads: our projection, our tight tile lists, each tile's splats side by side
in memory, and no exponential for a splat that cannot reach the pixel.
"""

import math

import numpy as np
import torch

from bench.splat import constants
from bench.splat.discs import Disc
from bench.splat.ellipses import Ellipse
from bench.splat.lanes import by_type, compiled, inlined
from bench.splat.projection import as_array
from bench.splat.splats import as_splats, splat_at
from bench.splat.tiles import SIDE, corner

ZERO, HALF, ONE, TWO = np.float32([0, 0.5, 1, 2])
MIN_ALPHA, MAX_ALPHA, NEAR = np.float32([constants.MIN_ALPHA, constants.MAX_ALPHA, constants.NEAR])
MIN_TRANSMITTANCE, FILTER_PRECISION = np.float32([constants.MIN_TRANSMITTANCE, 1 / constants.FILTER_VARIANCE])


def composite(splats, colours, tiles, with_depth):
    """Stands in for `bench.splat.compositing.composite`, for three channels and no depth."""
    return _Composite.apply(splats, colours, tiles)


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(ctx, splats, colours, tiles):
        rows = as_array(splats).take(tiles.splats, axis=0)
        # The squared distance beyond which each splat's alpha is too small.
        reaches = TWO * np.log(rows[:, -1] / MIN_ALPHA)
        ctx.entries, ctx.count = (as_splats(rows), reaches, as_array(colours).take(tiles.splats, axis=0)), len(splats)
        patches, *ctx.ends = _forward(*ctx.entries, tiles)
        ctx.tiles = tiles
        return torch.from_numpy(patches)

    @staticmethod
    def backward(ctx, d_patches):
        gradients = _backward(*ctx.entries, ctx.tiles, *ctx.ends, as_array(d_patches), ctx.count)
        return *map(torch.from_numpy, gradients), None


@inlined
def _ellipse_square(s, dx, dy):
    return s.a * dx * dx + TWO * s.b * dx * dy + s.c * dy * dy


@inlined
def _add_ellipse_gradient(s, dx, dy, d_square, d, i):
    d[i, 0] -= TWO * d_square * (s.a * dx + s.b * dy)
    d[i, 1] -= TWO * d_square * (s.b * dx + s.c * dy)
    d[i, 2] += d_square * dx * dx
    d[i, 3] += TWO * d_square * dx * dy
    d[i, 4] += d_square * dy * dy


@inlined
def _disc_hit(s, dx, dy):
    u, v, w = s.ux * dx + s.uy * dy, s.vx * dx + s.vy * dy, ONE + s.wx * dx + s.wy * dy
    filtered = FILTER_PRECISION * (dx * dx + dy * dy)
    return u, v, w, filtered, (u * u + v * v < filtered * w * w) & (w > ZERO) & (w * NEAR < s.z)


@inlined
def _disc_square(s, dx, dy):
    u, v, w, filtered, on_disc = _disc_hit(s, dx, dy)
    return (u * u + v * v) / (w * w) if on_disc else filtered


@inlined
def _add_disc_gradient(s, dx, dy, d_square, d, i):
    u, v, w, _, on_disc = _disc_hit(s, dx, dy)
    if not on_disc:
        d[i, 0] -= TWO * d_square * FILTER_PRECISION * dx
        d[i, 1] -= TWO * d_square * FILTER_PRECISION * dy
        return
    factor = TWO * d_square / (w * w)
    d_u, d_v, d_w = factor * u, factor * v, -factor * (u * u + v * v) / w
    d[i, 0] -= d_u * s.ux + d_v * s.vx + d_w * s.wx
    d[i, 1] -= d_u * s.uy + d_v * s.vy + d_w * s.wy
    for column, term in enumerate((d_u * dx, d_u * dy, d_v * dx, d_v * dy, d_w * dx, d_w * dy), 2):
        d[i, column] += term


_square = by_type({Ellipse: _ellipse_square, Disc: _disc_square})
_add_gradient = by_type({Ellipse: _add_ellipse_gradient, Disc: _add_disc_gradient})


@compiled
def _forward(splats, reaches, colours, tiles):
    """The patches, and each pixel's final transmittance and last entry."""
    shape = len(tiles.keys), SIDE, SIDE
    patches = np.empty((len(tiles.keys), 4, SIDE, SIDE), np.float32)
    lights, lasts = np.empty(shape, np.float32), np.empty(shape, np.int64)
    for tile, row, column in np.ndindex(shape):
        left, top = corner(tiles, tile)
        x, y = np.float32(left + column) + HALF, np.float32(top + row) + HALF
        red, green, blue, light, last = ZERO, ZERO, ZERO, ONE, -1
        for entry in range(np.uint64(tiles.starts[tile]), np.uint64(tiles.starts[tile + 1])):
            s = splat_at(splats, entry)
            square = _square(s, x - s.x, y - s.y)
            if square > reaches[entry]:
                continue
            weight = light * min(MAX_ALPHA, s.opacity * math.exp(-HALF * square))
            if light - weight < MIN_TRANSMITTANCE:
                break
            red += weight * colours[entry, 0]
            green += weight * colours[entry, 1]
            blue += weight * colours[entry, 2]
            light, last = light - weight, np.int64(entry)
        for plane, value in enumerate((red, green, blue, ONE - light)):
            patches[tile, plane, row, column] = value
        lights[tile, row, column], lasts[tile, row, column] = light, last
    return patches, lights, lasts


@compiled
def _backward(splats, reaches, colours, tiles, lights, lasts, d_patches, count):
    """Back to front, from each pixel's last entry."""
    d_splats, d_colours = np.zeros((count, splats.rows.shape[1]), np.float32), np.zeros((count, 3), np.float32)
    for tile, row, column in np.ndindex(lights.shape):
        left, top = corner(tiles, tile)
        x, y = np.float32(left + column) + HALF, np.float32(top + row) + HALF
        d_red, d_green, d_blue, d_opaque = d_patches[tile, :, row, column]
        light, behind = lights[tile, row, column], ZERO
        for signed in range(lasts[tile, row, column], tiles.starts[tile] - 1, -1):
            entry = np.uint64(signed)
            s = splat_at(splats, entry)
            square = _square(s, x - s.x, y - s.y)
            if square > reaches[entry]:
                continue
            i, falloff = np.uint64(tiles.splats[entry]), math.exp(-HALF * square)
            alpha = min(MAX_ALPHA, s.opacity * falloff)
            light /= ONE - alpha
            for channel, d_pixel in enumerate((d_red, d_green, d_blue)):
                d_colours[i, channel] += alpha * light * d_pixel
            d_weight = d_red * colours[entry, 0] + d_green * colours[entry, 1] + d_blue * colours[entry, 2] + d_opaque
            d_alpha = light * (d_weight - behind)
            behind += alpha * (d_weight - behind)
            if alpha < MAX_ALPHA:
                d_splats[i, len(s) - 1] += d_alpha * falloff
                _add_gradient(s, x - s.x, y - s.y, -HALF * alpha * d_alpha, d_splats, i)
    return d_splats, d_colours
