"""EWA projection of Gaussians to splats on the CPU, and its gradient."""

import math
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.constants import DILATION, FRUSTUM_MARGIN, MIN_ALPHA, NEAR
from bench.splat.lanes import inlined, threaded

Splats = Float[np.ndarray, "n 6"]
"""Pixel position (x, y), the conic (a, b, c) of a dx^2 + 2 b dx dy + c dy^2, and opacity."""

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]


def project(gaussians: Gaussians, camera: Camera) -> tuple[Float[Tensor, "n 6"], Float[Tensor, "n"]]:
    """Each Gaussian's splat and depth. The depth is 0 if nothing of it reaches the image."""
    return _Project.apply(camera, gaussians.means, gaussians.scales, gaussians.rotations, gaussians.opacities)


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, camera: Camera, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        pose = np.ascontiguousarray(camera.world_to_camera[:3].T, float)  # The rotation's columns, then the shift.
        lens = tuple(map(float, (camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height)))
        ctx.inputs = (pose, lens, *map(as_array, parameters))
        splats, depths = torch.zeros(len(parameters[0]), 6), torch.zeros(len(parameters[0]))
        _forward(*ctx.inputs, splats.numpy(), depths.numpy())
        ctx.mark_non_differentiable(depths)
        ctx.save_for_backward(splats)
        return splats, depths

    @staticmethod
    def backward(ctx: Any, d_splats: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [np.zeros_like(array) for array in ctx.inputs[2:5]]
        _backward(*ctx.inputs[:5], as_array(ctx.saved_tensors[0]), as_array(d_splats), *gradients)
        return None, *map(torch.from_numpy, gradients), d_splats[:, 5]


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _mix(s: float, a: Vector, t: float, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inlined
def _times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def _apply(rows: Matrix, v: Vector) -> Vector:
    return _dot(rows[0], v), _dot(rows[1], v), _dot(rows[2], v)


@inlined
def _transposed(m: Matrix) -> Matrix:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@inlined
def _vector(array: np.ndarray, i: int) -> Vector:
    return np.float64(array[i, 0]), np.float64(array[i, 1]), np.float64(array[i, 2])


@inlined
def _unit_quaternion(rotations: np.ndarray, i: int) -> tuple[float, float, float, float, float]:
    """(w, x, y, z), and the reciprocal of the length that it had."""
    w, x, y, z = rotations[i, 0], rotations[i, 1], rotations[i, 2], rotations[i, 3]
    shrink = 1 / max(math.sqrt(w * w + x * x + y * y + z * z), 1e-12)
    return w * shrink, x * shrink, y * shrink, z * shrink, shrink


@inlined
def _rotation(w: float, x: float, y: float, z: float) -> Matrix:
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inlined
def _axis(slope: float, focal: float, centre: float, size: float) -> tuple[float, bool]:
    """The slope x/z at which the projection is linearised, and whether that is the Gaussian's own."""
    low, high = (-FRUSTUM_MARGIN * size - centre) / focal, ((1 + FRUSTUM_MARGIN) * size - centre) / focal
    return min(max(slope, low), high), low <= slope <= high


@inlined
def _linearise(pose: np.ndarray, lens: Any, mean: Vector) -> Any:
    """The camera's rotation W, the mean in its frame, the rows of J W, and `_axis` of x and y."""
    fx, fy, cx, cy, width, height = lens
    view = _transposed((_vector(pose, 0), _vector(pose, 1), _vector(pose, 2)))
    x, y, z = _mix(1.0, _apply(view, mean), 1.0, _vector(pose, 3))
    u, v = _axis(x / z, fx, cx, width), _axis(y / z, fy, cy, height)
    rows = _mix(fx / z, view[0], -fx / z * u[0], view[2]), _mix(fy / z, view[1], -fy / z * v[0], view[2])
    return view, (x, y, z), rows, u, v


@threaded
def _forward(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    opacities: np.ndarray,
    splats: Splats,
    depths: np.ndarray,
) -> None:
    for i in prange(len(means)):
        _project_one(pose, lens, means, scales, rotations, opacities[i], splats, depths, i)


@inlined
def _project_one(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    opacity: float,
    splats: Splats,
    depths: np.ndarray,
    i: int,
) -> None:
    fx, fy, cx, cy, width, height = lens
    _, (x, y, z), rows, _, _ = _linearise(pose, lens, _vector(means, i))
    if z <= NEAR or opacity <= MIN_ALPHA:
        return
    # The covariance is M M', where M = J W R S has the rows p and q.
    axes = _transposed(_rotation(*_unit_quaternion(rotations, i)[:4]))
    p, q = _times(_apply(axes, rows[0]), _vector(scales, i)), _times(_apply(axes, rows[1]), _vector(scales, i))
    xx, xy, yy = _dot(p, p) + DILATION, _dot(p, q), _dot(q, q) + DILATION
    px, py = fx * x / z + cx, fy * y / z + cy
    reach = -2 * math.log(MIN_ALPHA)
    if max(0.0, -px, px - width) ** 2 < reach * xx and max(0.0, -py, py - height) ** 2 < reach * yy:
        inverse = 1 / (xx * yy - xy * xy)
        for column, value in enumerate((px, py, yy * inverse, -xy * inverse, xx * inverse, 1.0 * opacity)):
            splats[i, column] = value
        depths[i] = z


@threaded
def _backward(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    splats: Splats,
    d_splats: Splats,
    d_means: np.ndarray,
    d_scales: np.ndarray,
    d_rotations: np.ndarray,
) -> None:
    for i in prange(len(means)):
        if splats[i, 5] > 0:
            d_covariance = _d_covariance(_vector(splats[:, 2:], i), _vector(d_splats[:, 2:], i))
            d_centre = float(d_splats[i, 0]), float(d_splats[i, 1])
            d_mean, d_scale, d_rotation = _backward_one(
                pose,
                lens,
                _vector(means, i),
                _vector(scales, i),
                _unit_quaternion(rotations, i),
                d_centre,
                d_covariance,
            )
            d_means[i, 0], d_means[i, 1], d_means[i, 2] = d_mean
            d_scales[i, 0], d_scales[i, 1], d_scales[i, 2] = d_scale
            d_rotations[i, 0], d_rotations[i, 1], d_rotations[i, 2], d_rotations[i, 3] = d_rotation


@inlined
def _d_covariance(conic: Vector, d_conic: Vector) -> Vector:
    """d(C^-1) = -C^-1 dC C^-1, for the three distinct entries."""
    (a, b, c), (da, db, dc) = conic, d_conic
    return (
        -(a * a * da + a * b * db + b * b * dc),
        -(2 * a * b * da + (a * c + b * b) * db + 2 * b * c * dc),
        -(b * b * da + b * c * db + c * c * dc),
    )


@inlined
def _backward_one(
    pose: np.ndarray, lens: Any, mean: Vector, scale: Vector, quaternion: Any, d_centre: Any, d_covariance: Vector
) -> Any:
    fx, fy = lens[:2]
    view, (x, y, z), rows, (u, u_is_free), (v, v_is_free) = _linearise(pose, lens, mean)
    rotation = _rotation(*quaternion[:4])
    unscaled_p, unscaled_q = _apply(_transposed(rotation), rows[0]), _apply(_transposed(rotation), rows[1])
    p, q = _times(unscaled_p, scale), _times(unscaled_q, scale)

    d_xx, d_xy, d_yy = d_covariance
    d_p, d_q = _mix(2 * d_xx, p, d_xy, q), _mix(d_xy, p, 2 * d_yy, q)
    d_scale = _mix(1.0, _times(d_p, unscaled_p), 1.0, _times(d_q, unscaled_q))
    d_p, d_q = _times(d_p, scale), _times(d_q, scale)
    d_rotation = (
        _mix(rows[0][0], d_p, rows[1][0], d_q),
        _mix(rows[0][1], d_p, rows[1][1], d_q),
        _mix(rows[0][2], d_p, rows[1][2], d_q),
    )

    # The mean moves the splat's centre, and also J, whose rows are f/z (1, 0, -u) and f/z (0, 1, -v).
    d_j0, d_j1 = _apply(view, _apply(rotation, d_p)), _apply(view, _apply(rotation, d_q))
    d_u = fx * (d_centre[0] - u_is_free * d_j0[2] / z)
    d_v = fy * (d_centre[1] - v_is_free * d_j1[2] / z)
    d_z = -(d_u * x + d_v * y + fx * (d_j0[0] - u * d_j0[2]) + fy * (d_j1[1] - v * d_j1[2])) / (z * z)
    return _apply(_transposed(view), (d_u / z, d_v / z, d_z)), d_scale, _d_quaternion(quaternion, d_rotation)


@inlined
def _d_quaternion(quaternion: Any, g: Matrix) -> tuple[float, float, float, float]:
    w, x, y, z, shrink = quaternion
    turn = g[2][1] - g[1][2], g[0][2] - g[2][0], g[1][0] - g[0][1]
    xy, xz, yz = g[0][1] + g[1][0], g[0][2] + g[2][0], g[1][2] + g[2][1]
    dw = _dot((x, y, z), turn)
    dx = w * turn[0] + y * xy + z * xz - 2 * x * (g[1][1] + g[2][2])
    dy = w * turn[1] + x * xy + z * yz - 2 * y * (g[0][0] + g[2][2])
    dz = w * turn[2] + x * xz + y * yz - 2 * z * (g[0][0] + g[1][1])
    radial, gain = w * dw + x * dx + y * dy + z * dz, 2 * shrink
    return gain * (dw - w * radial), gain * (dx - x * radial), gain * (dy - y * radial), gain * (dz - z * radial)
