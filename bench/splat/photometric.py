"""The photometric loss of 3DGS, (1 - s) L1 + s (1 - SSIM), and PSNR."""

from functools import cache
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numba import prange
from torch import Tensor
from torch.nn import functional

from bench.splat.lanes import WIDTH, Lanes, filled, inlined, load, ramp, store, threaded, total, where
from bench.splat.projection import as_array

Planes = Float[Tensor, "3 height width"]

_SSIM_SHARE = 0.2
_C1, _C2 = 0.01**2, 0.03**2
_RADIUS = 5
_BELL = np.exp(-(np.arange(-_RADIUS, _RADIUS + 1) ** 2) / (2 * 1.5**2))
_WINDOW = (_BELL / _BELL.sum()).astype(np.float32)


def photometric_loss(image: Planes, target: Planes) -> Float[Tensor, ""]:
    return _FusedLoss.apply(image, target) if image.device.type == "cpu" else loss_in_torch(image, target)


def psnr(image: Planes, target: Planes) -> float:
    return float(-10 * (image.clamp(0, 1) - target).square().mean().clamp(min=1e-10).log10())


def loss_in_torch(x: Planes, y: Planes) -> Float[Tensor, ""]:
    maps = torch.cat([x, y, x * x + y * y, x * y])
    # As groups, the maps avoid cuDNN, which may round to TF32, where a variance is lost beside a squared mean.
    down = _window(x.device, x.dtype).expand(len(maps), 1, -1)[..., None]
    maps = functional.conv2d(maps, down, padding=(_RADIUS, 0), groups=len(maps))
    mean_x, mean_y, squares, product = functional.conv2d(maps, down.mT, padding=(0, _RADIUS), groups=len(maps)).chunk(4)
    luminance = (2 * mean_x * mean_y + _C1) / (mean_x**2 + mean_y**2 + _C1)
    structure = (2 * (product - mean_x * mean_y) + _C2) / (squares - mean_x**2 - mean_y**2 + _C2)
    return (1 - _SSIM_SHARE) * (x - y).abs().mean() + _SSIM_SHARE * (1 - (luminance * structure).mean())


@cache
def _window(device: torch.device, dtype: torch.dtype) -> Float[Tensor, "taps"]:
    return torch.tensor(_WINDOW, device=device, dtype=dtype)


class _FusedLoss(torch.autograd.Function):
    """Loss and gradient in two passes over the image, where torch needs dozens."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, target: Tensor) -> Tensor:
        _, height, width = image.shape
        # Rows are read sixteen pixels at a time, so they are padded well past the window.
        padding = (_RADIUS, 2 * WIDTH - _RADIUS + -width % WIDTH, _RADIUS, _RADIUS)
        x, y = (as_array(functional.pad(planes, padding)) for planes in (image, target))
        partials, gradient = torch.zeros(3, *x.shape), torch.empty(3, height, x.shape[2])
        row_losses = _evaluate(x, y, width, partials.numpy(), gradient.numpy())
        ctx.gradient = gradient[..., :width]
        return torch.tensor(row_losses.sum() / image.numel(), dtype=image.dtype)

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient * (d_loss / ctx.gradient.numel()), None


@threaded
def _evaluate(x: np.ndarray, y: np.ndarray, width: int, partials: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    height = gradient.shape[1]
    losses = np.empty(3 * height)
    for line in prange(3 * height):
        plane, row = divmod(np.int64(line), height)
        losses[line] = _row_loss(x[plane], y[plane], row, width, partials[plane])
    for line in prange(3 * height):
        plane, row = divmod(np.int64(line), height)
        _row_gradient(x[plane], y[plane], row, width, partials[plane], gradient[plane])
    return losses


@inlined
def _blur_across(rows: np.ndarray, which: int, column: int) -> Lanes:
    blurred = filled(0.0)
    for tap in range(2 * _RADIUS + 1):
        blurred += load(rows, (which, column + tap)) * _WINDOW[tap]
    return blurred


@inlined
def _row_loss(x: np.ndarray, y: np.ndarray, row: int, width: int, partials: np.ndarray) -> float:
    """Also fills `partials` with SSIM's derivatives by the local means of x, x^2 and xy."""
    moments = np.empty((4, x.shape[1]), np.float32)
    for column in range(0, x.shape[1], WIDTH):
        mean_x = mean_y = squares = product = filled(0.0)
        for tap in range(2 * _RADIUS + 1):
            a, b, share = load(x, (row + tap, column)), load(y, (row + tap, column)), _WINDOW[tap]
            mean_x, mean_y = mean_x + a * share, mean_y + b * share
            squares, product = squares + (a * a + b * b) * share, product + a * b * share
        for which, moment in enumerate((mean_x, mean_y, squares, product)):
            store(moments, (which, column), moment)

    loss = filled(0.0)
    for column in range(0, width, WIDTH):
        mean_x, mean_y = _blur_across(moments, 0, column), _blur_across(moments, 1, column)
        brightness = mean_x * mean_x + mean_y * mean_y
        per_brightness, per_contrast = 1 / (brightness + _C1), 1 / (_blur_across(moments, 2, column) - brightness + _C2)
        luminance = (2 * mean_x * mean_y + _C1) * per_brightness
        structure = (2 * (_blur_across(moments, 3, column) - mean_x * mean_y) + _C2) * per_contrast
        by_luminance = structure * per_brightness * (mean_y - mean_x * luminance)
        by_structure = luminance * per_contrast * (mean_x * structure - mean_y)
        by_product = luminance * per_contrast
        inside, centre = ramp() < width - column, (row + _RADIUS, column + _RADIUS)
        for which, half in enumerate((by_luminance + by_structure, -0.5 * by_product * structure, by_product)):
            store(partials, (which, centre[0], centre[1]), where(inside, 2 * half, 0.0))
        error = load(x, centre) - load(y, centre)
        pixel_loss = (1 - _SSIM_SHARE) * _sign(error) * error + _SSIM_SHARE * (1 - luminance * structure)
        loss += where(inside, pixel_loss, 0.0)
    return total(loss)


@inlined
def _row_gradient(
    x: np.ndarray, y: np.ndarray, row: int, width: int, partials: np.ndarray, gradient: np.ndarray
) -> None:
    spread = np.empty((3, x.shape[1]), np.float32)
    for which in range(3):
        for column in range(0, x.shape[1], WIDTH):
            blurred = filled(0.0)
            for tap in range(2 * _RADIUS + 1):
                blurred += load(partials, (which, row + tap, column)) * _WINDOW[tap]
            store(spread, (which, column), blurred)
    for column in range(0, width, WIDTH):
        a, b = load(x, (row + _RADIUS, column + _RADIUS)), load(y, (row + _RADIUS, column + _RADIUS))
        by_mean, by_square = _blur_across(spread, 0, column), _blur_across(spread, 1, column)
        d_ssim = by_mean + 2 * a * by_square + b * _blur_across(spread, 2, column)
        store(gradient, (row, column), (1 - _SSIM_SHARE) * _sign(a - b) - _SSIM_SHARE * d_ssim)


@inlined
def _sign(x: Lanes) -> Lanes:
    return where(x < 0, -1.0, where(0 < x, 1.0, 0.0))  # noqa: SIM300
