"""Finds what rays hit: the floor z = 0 exactly, and solids by marching through their signed distance fields.

Every compiled function that `trace` calls lives here, because numba's cache notices changes to one file only.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numba import njit

from bench.datasets.synthetic.solids import Shape, Vector

FLOOR = -1
_TOUCH = 1e-4
"""The distance that counts as a hit: a hundredth of a pixel."""
_MAX_STEPS = 200

_Record = Any
"""One row of `solids.packed`, whose fields compiled code reads as attributes."""

_compiled = njit(cache=True, nogil=True, error_model="numpy")


class Hits(NamedTuple):
    solids: Int[np.ndarray, "rays"]
    """An index, or FLOOR."""
    positions: Float[np.ndarray, "rays 3"]
    normals: Float[np.ndarray, "rays 3"]


def trace(solids: np.ndarray, origin: Float[np.ndarray, "3"], rays: Float[np.ndarray, "rays 3"]) -> Hits:
    """The first surface along each ray. The rays must point downwards from above the floor."""
    # One row per axis, because every solid scans every ray.
    directions = np.ascontiguousarray(rays.T)
    directions = directions / np.sqrt(np.einsum("ij,ij->j", directions, directions))
    return Hits(*_trace(solids, tuple(origin), directions))


@_compiled
def _trace(solids: np.ndarray, origin: Vector, directions: Float[np.ndarray, "3 rays"]) -> tuple[np.ndarray, ...]:
    xs, ys, zs = directions[0], directions[1], directions[2]
    lengths = -origin[2] / zs
    nearest = np.full(len(lengths), FLOOR, np.int16)
    for index, solid in enumerate(solids):
        offset = _from_centre(solid, origin)
        start = _in_axes(solid, offset)
        tangent = math.sqrt(max(_dot(offset, offset) - _dot(solid.extent, solid.extent), 0.0))
        for ray in range(len(lengths)):
            direction = (xs[ray], ys[ray], zs[ray])
            if abs(_dot(offset, direction)) >= tangent:
                length = _march(solid, start, _in_axes(solid, direction), lengths[ray])
                if length < lengths[ray]:
                    lengths[ray], nearest[ray] = length, index

    positions, normals = np.empty((len(lengths), 3)), np.empty((len(lengths), 3))
    for ray, hit in enumerate(nearest):
        position = _along(origin, (xs[ray], ys[ray], zs[ray]), lengths[ray])
        normal = (0.0, 0.0, 1.0) if hit == FLOOR else _normal(solids[hit], position)
        for axis in range(3):
            positions[ray, axis], normals[ray, axis] = position[axis], normal[axis]
    return nearest, positions, normals


@_compiled
def _march(solid: _Record, start: Vector, direction: Vector, limit: float) -> float:
    """How far a ray goes, in the solid's own frame, before it meets the solid; infinite if not within `limit`."""
    length = 0.0
    for axis in range(3):
        middle, half = -start[axis] / direction[axis], solid.extent[axis] / abs(direction[axis])
        length, limit = max(length, middle - half), min(limit, middle + half)
    for _ in range(_MAX_STEPS):
        if length > limit:
            break
        step = _distance(solid, _along(start, direction, length))
        if step < _TOUCH:
            return length
        length += step
    return math.inf


@_compiled
def _distance(solid: _Record, point: Vector) -> float:
    """The signed distance, or a lower bound on it, from a point in the solid's own frame."""
    x, y, z = point
    a, b, c = solid.size[0], solid.size[1], solid.size[2]
    if solid.form == Shape.ELLIPSOID:
        scaled = (x / a, y / b, z / c)
        return (math.sqrt(_dot(scaled, scaled)) - 1) * min(a, b, c)
    if solid.form == Shape.BOX:
        beyond = (max(abs(x) - a, 0.0), max(abs(y) - b, 0.0), max(abs(z) - c, 0.0))
        return math.sqrt(_dot(beyond, beyond)) - solid.rounding

    # Cones and tubes are solids of revolution: work in the half plane of radius and height.
    radius = math.sqrt(x * x + y * y)
    out, up, flare, height = radius - a, z + c, b - a, 2 * c
    share = min(max((out * flare + up * height) / max(flare**2 + height**2, 1e-12), 0.0), 1.0)
    distance = math.sqrt((out - share * flare) ** 2 + (up - share * height) ** 2)
    if solid.form == Shape.CONE:
        if abs(z) <= c and out * height <= up * flare:
            distance = 0.0
        elif radius <= (b if z > 0 else a):
            distance = min(distance, abs(abs(z) - c))
    return distance - solid.rounding


@_compiled
def _normal(solid: _Record, position: Vector) -> Vector:
    point = _in_axes(solid, _from_centre(solid, position))
    here = _distance(solid, point)
    slope = (
        _distance(solid, _along(point, _in_axes(solid, (1.0, 0.0, 0.0)), _TOUCH)) - here,
        _distance(solid, _along(point, _in_axes(solid, (0.0, 1.0, 0.0)), _TOUCH)) - here,
        _distance(solid, _along(point, _in_axes(solid, (0.0, 0.0, 1.0)), _TOUCH)) - here,
    )
    return _along((0.0, 0.0, 0.0), slope, 1 / math.sqrt(_dot(slope, slope)))


@_compiled
def _from_centre(solid: _Record, point: Vector) -> Vector:
    return point[0] - solid.centre[0], point[1] - solid.centre[1], point[2] - solid.centre[2]


@_compiled
def _in_axes(solid: _Record, vector: Vector) -> Vector:
    return _dot(solid.axes[0], vector), _dot(solid.axes[1], vector), _dot(solid.axes[2], vector)


@_compiled
def _along(start: Vector, direction: Vector, length: float) -> Vector:
    return start[0] + length * direction[0], start[1] + length * direction[1], start[2] + length * direction[2]


@_compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
