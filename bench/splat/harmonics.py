"""View-dependent colour from spherical harmonics."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Real
from numba import prange
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import CONSTANT_TERM, Gaussians
from bench.splat.camera_tensors import camera_tensors
from bench.splat.lanes import inlined, threaded
from bench.splat.projection import as_array


def colours(gaussians: Gaussians, camera: Camera) -> Float[Tensor, "n 3"]:
    """No gradient passes through the viewing direction: a Gaussian should not move to change its colour."""
    offsets = gaussians.means.detach() - camera_tensors(camera, gaussians.means.device).position
    if offsets.device.type == "cpu":
        return (_Harmonics.apply(gaussians.sh, offsets) + 0.5).clamp(min=0)
    return (harmonics_in_torch(gaussians.sh, offsets) + 0.5).clamp(min=0)


def plain_colours(rgb: Real[np.ndarray, "n 3"], degree: int) -> Float[Tensor, "n coefficients 3"]:
    """The harmonics that show these colours, of 0 to 255, from every side."""
    sh = torch.zeros(len(rgb), (degree + 1) ** 2, 3)
    sh[:, 0] = (torch.tensor(rgb) / 255 - 0.5) / CONSTANT_TERM
    return sh


def harmonics_in_torch(sh: Float[Tensor, "n k 3"], offsets: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    terms = _basis(*torch.nn.functional.normalize(offsets, dim=1).unbind(1))[: sh.shape[1]]
    return (torch.stack(terms, dim=1)[..., None] * sh).sum(dim=1)


def _basis(x: Any, y: Any, z: Any) -> tuple:
    """Up to degree 3, in 3DGS's order and signs. It serves both tensors and compiled scalars."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        CONSTANT_TERM + 0 * x,
        -0.4886025119029199 * y,
        0.4886025119029199 * z,
        -0.4886025119029199 * x,
        1.0925484305920792 * x * y,
        -1.0925484305920792 * y * z,
        0.31539156525252005 * (2 * zz - xx - yy),
        -1.0925484305920792 * x * z,
        0.5462742152960396 * (xx - yy),
        -0.5900435899266435 * y * (3 * xx - yy),
        2.890611442640554 * x * y * z,
        -0.4570457994644658 * y * (4 * zz - xx - yy),
        0.3731763325901154 * z * (2 * zz - 3 * xx - 3 * yy),
        -0.4570457994644658 * x * (4 * zz - xx - yy),
        1.445305721320277 * z * (xx - yy),
        -0.5900435899266435 * x * (xx - 3 * yy),
    )


_compiled_basis = inlined(_basis)


class _Harmonics(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sh: Tensor, offsets: Tensor) -> Tensor:
        # A tuple's length is part of its type, so the kernels compute only the terms of this degree.
        ctx.offsets, ctx.terms = as_array(offsets), (0,) * sh.shape[1]
        values = torch.empty(len(sh), 3)
        _forward(ctx.offsets, ctx.terms, as_array(sh), values.numpy())
        return values

    @staticmethod
    def backward(ctx: Any, d_values: Tensor) -> tuple[Tensor, None]:
        d_sh = torch.empty(len(d_values), len(ctx.terms), 3)
        _backward(ctx.offsets, ctx.terms, as_array(d_values), d_sh.numpy())
        return d_sh, None


@inlined
def _basis_towards(offsets: np.ndarray, i: int) -> tuple:
    x, y, z = offsets[i, 0], offsets[i, 1], offsets[i, 2]
    shrink = 1 / max(np.sqrt(x * x + y * y + z * z), 1e-12)
    return _compiled_basis(x * shrink, y * shrink, z * shrink)


@threaded
def _forward(offsets: np.ndarray, terms: tuple, sh: np.ndarray, values: np.ndarray) -> None:
    for i in prange(len(sh)):
        basis = _basis_towards(offsets, i)
        for channel in range(3):
            value = 0.0
            for k in range(len(terms)):
                value += basis[k] * sh[i, k, channel]
            values[i, channel] = value


@threaded
def _backward(offsets: np.ndarray, terms: tuple, d_values: np.ndarray, d_sh: np.ndarray) -> None:
    for i in prange(len(d_sh)):
        basis = _basis_towards(offsets, i)
        for k in range(len(terms)):
            for channel in range(3):
                d_sh[i, k, channel] = basis[k] * d_values[i, channel]
