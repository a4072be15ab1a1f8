"""Vectors, matrices and quaternions as tuples, which compiled code keeps in registers."""

import math
from typing import Any

import numpy as np

from bench.splat.lanes import inlined

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def scaled(s: float, a: Vector) -> Vector:
    return s * a[0], s * a[1], s * a[2]


@inlined
def mix(s: float, a: Vector, t: float, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inlined
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def apply(rows: Matrix, v: Vector) -> Vector:
    return dot(rows[0], v), dot(rows[1], v), dot(rows[2], v)


@inlined
def transposed(m: Matrix) -> Matrix:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@inlined
def vector_at(array: np.ndarray, i: int) -> Vector:
    return np.float64(array[i, 0]), np.float64(array[i, 1]), np.float64(array[i, 2])


@inlined
def unit_quaternion(rotations: np.ndarray, i: int) -> tuple[float, float, float, float, float]:
    """(w, x, y, z), and the reciprocal of the length that it had."""
    w, x, y, z = rotations[i, 0], rotations[i, 1], rotations[i, 2], rotations[i, 3]
    shrink = 1 / max(math.sqrt(w * w + x * x + y * y + z * z), 1e-12)
    return w * shrink, x * shrink, y * shrink, z * shrink, shrink


@inlined
def rotation_matrix(w: float, x: float, y: float, z: float) -> Matrix:
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inlined
def d_quaternion(quaternion: Any, g: Matrix) -> tuple[float, float, float, float]:
    w, x, y, z, shrink = quaternion
    turn = g[2][1] - g[1][2], g[0][2] - g[2][0], g[1][0] - g[0][1]
    xy, xz, yz = g[0][1] + g[1][0], g[0][2] + g[2][0], g[1][2] + g[2][1]
    dw = dot((x, y, z), turn)
    dx = w * turn[0] + y * xy + z * xz - 2 * x * (g[1][1] + g[2][2])
    dy = w * turn[1] + x * xy + z * yz - 2 * y * (g[0][0] + g[2][2])
    dz = w * turn[2] + x * xz + y * yz - 2 * z * (g[0][0] + g[1][1])
    radial, gain = w * dw + x * dx + y * dy + z * dz, 2 * shrink
    return gain * (dw - w * radial), gain * (dx - x * radial), gain * (dy - y * radial), gain * (dz - z * radial)
