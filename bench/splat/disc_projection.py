"""Perspective projection of 2D Gaussians to discs on the CPU, and its gradient."""

import math
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.algebra import (
    Vector,
    apply,
    d_quaternion,
    dot,
    mix,
    rotation_matrix,
    scaled,
    transposed,
    unit_quaternion,
    vector_at,
)
from bench.splat.constants import FILTER_VARIANCE, MIN_ALPHA, NEAR
from bench.splat.lanes import inlined, threaded
from bench.splat.projection import as_array, in_camera, pose_and_lens

_EDGE_ON = 1e-12  # A disc whose image has less area is left to the low-pass filter.


def project_discs(
    gaussians: Gaussians, camera: Camera
) -> tuple[Float[Tensor, "n 10"], Float[Tensor, "n 3"], Float[Tensor, "n 6"], Float[Tensor, "n"]]:
    """Each Gaussian's `Disc`, its normal (in the camera's frame, and facing it), an `Ellipse` around it, and its depth.

    The depth is 0 if nothing of it reaches the image.
    """
    return _Project.apply(camera, gaussians.means, gaussians.scales, gaussians.rotations, gaussians.opacities)


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, camera: Camera, *parameters: Tensor) -> tuple[Tensor, ...]:
        ctx.inputs = (*pose_and_lens(camera), *map(as_array, parameters))
        discs, normals, bounds = (torch.zeros(len(parameters[0]), columns) for columns in (10, 3, 6))
        _forward(*ctx.inputs, *map(as_array, (discs, normals, bounds)))
        depths = discs[:, 8].clone()
        ctx.mark_non_differentiable(bounds, depths)
        ctx.save_for_backward(depths)
        return discs, normals, bounds, depths

    @staticmethod
    def backward(ctx: Any, d_discs: Tensor, d_normals: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [np.zeros_like(array) for array in ctx.inputs[2:5]]
        _backward(*ctx.inputs[:5], *map(as_array, (ctx.saved_tensors[0], d_discs, d_normals)), *gradients)
        return None, *map(torch.from_numpy, gradients), d_discs[:, 9]


@inlined
def _place(pose: np.ndarray, lens: Any, means: np.ndarray, scales: np.ndarray, quaternion: Any, i: int) -> Any:
    """In the camera's frame: its own rotation, the centre, the unit axes, and the images of the two scaled axes."""
    view, centre = in_camera(pose, vector_at(means, i))
    columns = transposed(rotation_matrix(*quaternion[:4]))
    axes = apply(view, columns[0]), apply(view, columns[1]), apply(view, columns[2])
    p, q = _image(lens, centre, scaled(scales[i, 0], axes[0])), _image(lens, centre, scaled(scales[i, 1], axes[1]))
    return view, centre, axes, p, q


@inlined
def _image(lens: Any, centre: Vector, axis: Vector) -> Vector:
    """In homogeneous pixels about the centre's own, so that the point (u, v) of a disc is at u p + v q + (0, 0, z)."""
    x, y, z = centre
    return lens[0] * (axis[0] - x / z * axis[2]), lens[1] * (axis[1] - y / z * axis[2]), axis[2]


@inlined
def _inverse(p: Vector, q: Vector) -> tuple[float, float, float, float]:
    """K, row by row: the inverse of the 2 x 2 matrix whose columns begin p and q, or zero if it has none."""
    determinant = p[0] * q[1] - q[0] * p[1]
    gain = 1 / determinant if abs(determinant) > _EDGE_ON else 0.0
    return gain * q[1], -gain * q[0], -gain * p[1], gain * p[0]


@inlined
def _facing(normal: Vector, centre: Vector) -> float:
    return -1.0 if dot(normal, centre) > 0 else 1.0


@threaded
def _forward(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    opacities: np.ndarray,
    discs: np.ndarray,
    normals: np.ndarray,
    bounds: np.ndarray,
) -> None:
    for i in prange(len(means)):
        if in_camera(pose, vector_at(means, i))[1][2] > NEAR and opacities[i] > MIN_ALPHA:
            _project_one(pose, lens, means, scales, rotations, 1.0 * opacities[i], discs, normals, bounds, i)


@inlined
def _project_one(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    opacity: float,
    discs: np.ndarray,
    normals: np.ndarray,
    bounds: np.ndarray,
    i: int,
) -> None:
    fx, fy, cx, cy, width, height = lens
    _, centre, axes, p, q = _place(pose, lens, means, scales, unit_quaternion(rotations, i), i)
    x, y, z = fx * centre[0] / centre[2] + cx, fy * centre[1] / centre[2] + cy, centre[2]
    reach = 2 * math.log(opacity / MIN_ALPHA)
    if _is_outside(x, width, (p[0], q[0]), (p[2], q[2], z), reach):
        return
    if _is_outside(y, height, (p[1], q[1]), (p[2], q[2], z), reach):
        return
    k = _inverse(p, q)
    wx, wy = -(p[2] * k[0] + q[2] * k[2]), -(p[2] * k[1] + q[2] * k[3])
    uv = (z * k[0], z * k[1], z * k[2], z * k[3]) if k != (0.0, 0.0, 0.0, 0.0) else (1e6, 0.0, 0.0, 1e6)
    for column, value in enumerate((x, y, uv[0], uv[1], uv[2], uv[3], wx, wy, z, opacity)):
        discs[i, column] = value
    normals[i, 0], normals[i, 1], normals[i, 2] = scaled(_facing(axes[2], centre), axes[2])

    # A disc that comes near the camera's plane has an image with no bound, so it is given every pixel.
    is_bounded = reach * (p[2] ** 2 + q[2] ** 2) < 0.95 * z * z
    everything = (width / 2 - x, height / 2 - y, width * width, 0.0, height * height)
    dx, dy, xx, xy, yy = _outline(p, q, z, reach) if is_bounded else everything
    gain = reach / (xx * yy - xy * xy)
    for column, value in enumerate((x + dx, y + dy, gain * yy, -gain * xy, gain * xx, opacity)):
        bounds[i, column] = value


@inlined
def _is_outside(position: float, size: float, spread: tuple[float, float], depth: Vector, reach: float) -> bool:
    """Whether all of a disc lies beyond one of the two planes that bound an axis of the image."""
    margin = math.sqrt(reach * FILTER_VARIANCE)
    beyond = position - min(max(position, -margin), size + margin)
    a, b = spread[0] + beyond * depth[0], spread[1] + beyond * depth[1]
    return (beyond * depth[2]) ** 2 > reach * (a * a + b * b)


@inlined
def _outline(p: Vector, q: Vector, z: float, reach: float) -> tuple[float, float, float, float, float]:
    """The offset and shape (an inverse conic) of the image of u^2 + v^2 = reach, widened to hold the filter too."""
    gain = reach / (z * z - reach * (p[2] ** 2 + q[2] ** 2))
    dx, dy = -gain * (p[0] * p[2] + q[0] * q[2]), -gain * (p[1] * p[2] + q[1] * q[2])
    xx, yy = dx * dx + gain * (p[0] ** 2 + q[0] ** 2), dy * dy + gain * (p[1] ** 2 + q[1] ** 2)
    radius = math.sqrt(reach * FILTER_VARIANCE)
    # The last part keeps a very long ellipse broad enough for single precision.
    margin = radius * (radius + 2 * math.sqrt(dx * dx + dy * dy)) + 1e-5 * (xx + yy)
    return dx, dy, xx + margin, dx * dy + gain * (p[0] * p[1] + q[0] * q[1]), yy + margin


@threaded
def _backward(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    depths: np.ndarray,
    d_discs: np.ndarray,
    d_normals: np.ndarray,
    d_means: np.ndarray,
    d_scales: np.ndarray,
    d_rotations: np.ndarray,
) -> None:
    for i in prange(len(means)):
        if depths[i] > 0:
            d_mean, d_scale, d_rotation = _backward_one(pose, lens, means, scales, rotations, d_discs, d_normals, i)
            d_means[i, 0], d_means[i, 1], d_means[i, 2] = d_mean
            d_scales[i, 0], d_scales[i, 1] = d_scale
            d_rotations[i, 0], d_rotations[i, 1], d_rotations[i, 2], d_rotations[i, 3] = d_rotation


@inlined
def _backward_one(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    d_discs: np.ndarray,
    d_normals: np.ndarray,
    i: int,
) -> Any:
    quaternion = unit_quaternion(rotations, i)
    view, centre, axes, p, q = _place(pose, lens, means, scales, quaternion, i)
    (fx, fy), (x, y, z), k = lens[:2], centre, _inverse(p, q)

    # A `Disc` holds z u, z v and w, where u and v are the rows of K, and w = -(p_z u + q_z v).
    u, v, w = (k[0], k[1], 0.0), (k[2], k[3], 0.0), mix(-p[2], (k[0], k[1], 0.0), -q[2], (k[2], k[3], 0.0))
    d_u, d_v, d_w = _pair(d_discs, i, 2), _pair(d_discs, i, 4), _pair(d_discs, i, 6)
    d_p = _d_column(u, v, w, (z * dot(d_u, u), z * dot(d_v, u), dot(d_w, u)))
    d_q = _d_column(u, v, w, (z * dot(d_u, v), z * dot(d_v, v), dot(d_w, v)))

    # The centre's slopes x/z and y/z move both the disc's position and the images of its axes.
    d_x = fx * (d_discs[i, 0] - d_p[0] * p[2] - d_q[0] * q[2]) / z
    d_y = fy * (d_discs[i, 1] - d_p[1] * p[2] - d_q[1] * q[2]) / z
    d_z = d_discs[i, 8] + dot(d_u, u) + dot(d_v, v) - (d_x * x + d_y * y) / z
    d_first, d_second = _d_axis(lens, centre, d_p), _d_axis(lens, centre, d_q)
    to_world = transposed(view)
    d_columns = (
        apply(to_world, scaled(scales[i, 0], d_first)),
        apply(to_world, scaled(scales[i, 1], d_second)),
        apply(to_world, scaled(_facing(axes[2], centre), vector_at(d_normals, i))),
    )
    d_scale = dot(d_first, axes[0]), dot(d_second, axes[1])
    return apply(to_world, (d_x, d_y, d_z)), d_scale, d_quaternion(quaternion, transposed(d_columns))


@inlined
def _pair(array: np.ndarray, i: int, column: int) -> Vector:
    return np.float64(array[i, column]), np.float64(array[i, column + 1]), 0.0


@inlined
def _d_column(u: Vector, v: Vector, w: Vector, pull: Vector) -> Vector:
    """By d(M^-1) = -M^-1 dM M^-1, for M = [p q (0, 0, z)], whose inverse has the rows u, v and (w_x, w_y, 1) / z."""
    return scaled(-1.0, apply(transposed((u, v, (w[0], w[1], 1.0))), pull))


@inlined
def _d_axis(lens: Any, centre: Vector, d_image: Vector) -> Vector:
    d_x, d_y = lens[0] * d_image[0], lens[1] * d_image[1]
    return d_x, d_y, d_image[2] - (d_x * centre[0] + d_y * centre[1]) / centre[2]
