"""EWA projection of 3D Gaussians to ellipses on the CPU, and its gradient."""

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
    Matrix,
    Vector,
    apply,
    d_quaternion,
    dot,
    mix,
    rotation_matrix,
    times,
    transposed,
    unit_quaternion,
    vector_at,
)
from bench.splat.constants import DILATION, FRUSTUM_MARGIN, MIN_ALPHA, NEAR
from bench.splat.lanes import inlined, threaded


def project(gaussians: Gaussians, camera: Camera) -> tuple[Float[Tensor, "n 6"], Float[Tensor, "n"]]:
    """Each Gaussian's `Ellipse` and depth. The depth is 0 if nothing of it reaches the image."""
    return _Project.apply(camera, gaussians.means, gaussians.scales, gaussians.rotations, gaussians.opacities)


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def pose_and_lens(camera: Camera) -> tuple[Float[np.ndarray, "4 3"], tuple[float, ...]]:
    """A camera as the kernels take it."""
    pose = np.ascontiguousarray(camera.world_to_camera[:3].T, float)  # The rotation's columns, then the shift.
    return pose, tuple(map(float, (camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height)))


@inlined
def in_camera(pose: np.ndarray, point: Vector) -> tuple[Matrix, Vector]:
    """The camera's rotation, and the point in its frame."""
    view = transposed((vector_at(pose, 0), vector_at(pose, 1), vector_at(pose, 2)))
    return view, mix(1.0, apply(view, point), 1.0, vector_at(pose, 3))


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, camera: Camera, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        ctx.inputs = (*pose_and_lens(camera), *map(as_array, parameters))
        splats, depths = torch.zeros(len(parameters[0]), 6), torch.zeros(len(parameters[0]))
        _forward(*ctx.inputs, *map(as_array, (splats, depths)))
        ctx.mark_non_differentiable(depths)
        ctx.save_for_backward(splats)
        return splats, depths

    @staticmethod
    def backward(ctx: Any, d_splats: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [np.zeros_like(array) for array in ctx.inputs[2:5]]
        _backward(*ctx.inputs[:5], *map(as_array, (ctx.saved_tensors[0], d_splats)), *gradients)
        return None, *map(torch.from_numpy, gradients), d_splats[:, 5]


@inlined
def _axis(slope: float, focal: float, centre: float, size: float) -> tuple[float, bool]:
    """The slope x/z at which the projection is linearised, and whether that is the Gaussian's own."""
    low, high = (-FRUSTUM_MARGIN * size - centre) / focal, ((1 + FRUSTUM_MARGIN) * size - centre) / focal
    return min(max(slope, low), high), low <= slope <= high


@inlined
def _linearise(pose: np.ndarray, lens: Any, mean: Vector) -> Any:
    """The camera's rotation W, the mean in its frame, the rows of J W, and `_axis` of x and y."""
    fx, fy, cx, cy, width, height = lens
    view, (x, y, z) = in_camera(pose, mean)
    u, v = _axis(x / z, fx, cx, width), _axis(y / z, fy, cy, height)
    rows = mix(fx / z, view[0], -fx / z * u[0], view[2]), mix(fy / z, view[1], -fy / z * v[0], view[2])
    return view, (x, y, z), rows, u, v


@threaded
def _forward(
    pose: np.ndarray,
    lens: Any,
    means: np.ndarray,
    scales: np.ndarray,
    rotations: np.ndarray,
    opacities: np.ndarray,
    splats: np.ndarray,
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
    splats: np.ndarray,
    depths: np.ndarray,
    i: int,
) -> None:
    fx, fy, cx, cy, width, height = lens
    _, (x, y, z), rows, _, _ = _linearise(pose, lens, vector_at(means, i))
    if z <= NEAR or opacity <= MIN_ALPHA:
        return
    # The covariance is M M', where M = J W R S has the rows p and q.
    axes = transposed(rotation_matrix(*unit_quaternion(rotations, i)[:4]))
    p, q = times(apply(axes, rows[0]), vector_at(scales, i)), times(apply(axes, rows[1]), vector_at(scales, i))
    xx, xy, yy = dot(p, p) + DILATION, dot(p, q), dot(q, q) + DILATION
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
    splats: np.ndarray,
    d_splats: np.ndarray,
    d_means: np.ndarray,
    d_scales: np.ndarray,
    d_rotations: np.ndarray,
) -> None:
    for i in prange(len(means)):
        if splats[i, 5] > 0:
            d_covariance = _d_covariance(vector_at(splats[:, 2:], i), vector_at(d_splats[:, 2:], i))
            d_centre = float(d_splats[i, 0]), float(d_splats[i, 1])
            d_mean, d_scale, d_rotation = _backward_one(
                pose,
                lens,
                vector_at(means, i),
                vector_at(scales, i),
                unit_quaternion(rotations, i),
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
    rotation = rotation_matrix(*quaternion[:4])
    unscaled_p, unscaled_q = apply(transposed(rotation), rows[0]), apply(transposed(rotation), rows[1])
    p, q = times(unscaled_p, scale), times(unscaled_q, scale)

    d_xx, d_xy, d_yy = d_covariance
    d_p, d_q = mix(2 * d_xx, p, d_xy, q), mix(d_xy, p, 2 * d_yy, q)
    d_scale = mix(1.0, times(d_p, unscaled_p), 1.0, times(d_q, unscaled_q))
    d_p, d_q = times(d_p, scale), times(d_q, scale)
    d_rotation = (
        mix(rows[0][0], d_p, rows[1][0], d_q),
        mix(rows[0][1], d_p, rows[1][1], d_q),
        mix(rows[0][2], d_p, rows[1][2], d_q),
    )

    # The mean moves the splat's centre, and also J, whose rows are f/z (1, 0, -u) and f/z (0, 1, -v).
    d_j0, d_j1 = apply(view, apply(rotation, d_p)), apply(view, apply(rotation, d_q))
    d_u = fx * (d_centre[0] - u_is_free * d_j0[2] / z)
    d_v = fy * (d_centre[1] - v_is_free * d_j1[2] / z)
    d_z = -(d_u * x + d_v * y + fx * (d_j0[0] - u * d_j0[2]) + fy * (d_j1[1] - v * d_j1[2])) / (z * z)
    return apply(transposed(view), (d_u / z, d_v / z, d_z)), d_scale, d_quaternion(quaternion, d_rotation)
