"""The row sums of equation 7, without its matrix: only points in nearby cells of a grid can be linked."""

import numpy as np
from jaxtyping import Float, Int
from numba import prange

from bench.splat.lanes import WIDTH, Lanes, exp, filled, inlined, load, ramp, threaded, total, where
from bench.splat.tiles import shuffled

Points = Float[np.ndarray, "n d"]

_MOST_CELLS_ACROSS = 2**19  # So that a cell's number fits in 64 bits.
_SLICES = 8  # Cells are this much thinner along the last axis, so that runs of them fit the reach more closely.


def connection_strengths(
    positions: Points, features: Points, reaches: tuple[float, float], sigmas: tuple[float, float]
) -> Float[np.ndarray, "n"]:
    planes = np.vstack([positions.T, features.T])
    offsets = planes[:3] - planes[:3].min(axis=1, keepdims=True).astype(float)
    cells = (offsets * [[1], [1], [_SLICES]] / max(reaches[0], offsets.max() / _MOST_CELLS_ACROSS)).astype(np.int64)
    # Empty cells at the end of each axis keep the neighbours of one row out of the next.
    _, down, across = cells.max(axis=1) + 1 + (1, 1, _SLICES)
    keys = (cells[0] * down + cells[1]) * across + cells[2]
    order = np.argsort(keys)
    ordered = np.zeros((len(planes), len(order) + WIDTH), np.float32)
    ordered[:, : len(order)] = planes[:, order]

    # The cells in reach of a cell are nine runs of the ordered points.
    keys = keys[order]
    bounds = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
    middles = keys[bounds[:-1]] + (across * (down * np.arange(-1, 2)[:, None] + np.arange(-1, 2))).reshape(9, 1)
    runs = np.searchsorted(keys, middles - _SLICES), np.searchsorted(keys, middles + _SLICES, "right")
    limits, falls = np.square(reaches, dtype=np.float32), (-0.5 / np.square(sigmas)).astype(np.float32)
    strengths = np.empty(len(order))
    strengths[order] = _strengths(ordered, (0,) * len(planes), bounds, *runs, limits, falls)
    return strengths


@threaded
def _strengths(
    planes: Float[np.ndarray, "3+d n+16"],
    axes: tuple,
    bounds: Int[np.ndarray, "cells+1"],
    firsts: Int[np.ndarray, "9 cells"],
    lasts: Int[np.ndarray, "9 cells"],
    limits: Float[np.ndarray, "2"],
    falls: Float[np.ndarray, "2"],
) -> np.ndarray:
    strengths = np.zeros(bounds[-1])
    for index in prange(len(bounds) - 1):
        cell = shuffled(index, len(bounds) - 1)
        for i in range(bounds[cell], bounds[cell + 1]):
            for run in range(len(firsts)):
                strengths[i] += _links(planes, len(axes), i, firsts[run, cell], lasts[run, cell], limits, falls)
    return strengths


@inlined
def _links(planes: np.ndarray, axes: int, i: int, first: int, last: int, limits: Points, falls: Points) -> float:
    links = filled(0.0)
    for j in range(first, last, WIDTH):
        apart, unlike = _squared_distances(planes, 0, 3, i, j), _squared_distances(planes, 3, axes, i, j)
        link = exp(apart * falls[0]) + exp(unlike * falls[1])
        links += where(ramp() < last - j, where(apart < limits[0], where(unlike < limits[1], link, 0.0), 0.0), 0.0)
    return total(links)


@inlined
def _squared_distances(planes: np.ndarray, first_axis: int, last_axis: int, i: int, j: int) -> Lanes:
    squared = filled(0.0)
    for axis in range(first_axis, last_axis):
        gaps = load(planes, (axis, j)) - planes[axis, i]
        squared += gaps * gaps
    return squared
