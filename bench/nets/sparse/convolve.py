"""Convolution over a list of pairs, and its gradients."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from bench.nets.sparse import kernels
from bench.nets.sparse.pairs import Pairs


def convolve(
    features: Float[Tensor, "inputs c_in"], taps: Float[Tensor, "taps c_in c_out"], pairs: Pairs
) -> Float[Tensor, "outputs c_out"]:
    if features.shape != (pairs.inputs, taps.shape[1]):  # The kernels do not check their indices.
        raise ValueError(f"Expected features of shape {(pairs.inputs, taps.shape[1])}, not {tuple(features.shape)}.")
    device = features.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else taps.dtype
    return _Convolve.apply(features.to(dtype), taps.to(dtype), pairs)


class _Convolve(torch.autograd.Function):
    """Keeps only its inputs, where autograd would keep a gathered copy of them for each tap."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, taps: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(features, taps)
        ctx.pairs = pairs
        return _apply_taps(features, taps, pairs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        features, taps = ctx.saved_tensors
        d_features = _apply_taps(d_outputs, taps.mT, ctx.pairs.reversed()) if ctx.needs_input_grad[0] else None
        d_taps = _correlate(features, d_outputs, ctx.pairs) if ctx.needs_input_grad[1] else None
        return d_features, d_taps, None


def _has_kernels(features: Tensor) -> bool:
    return features.is_cpu and features.dtype == torch.float32


def _apply_taps(features: Tensor, taps: Tensor, pairs: Pairs) -> Tensor:
    if _has_kernels(features):
        return kernels.apply_taps(features, taps, pairs)
    # Half precision would round at each of up to 125 additions.
    sums = features.new_zeros(pairs.outputs, taps.shape[2], dtype=torch.promote_types(taps.dtype, torch.float32))
    for tap, (sources, targets) in zip(taps, pairs.by_tap(), strict=True):
        sums.index_add_(0, targets, (features.index_select(0, sources) @ tap).to(sums.dtype))
    return sums.to(taps.dtype)


def _correlate(features: Tensor, d_outputs: Tensor, pairs: Pairs) -> Float[Tensor, "taps c_in c_out"]:
    if _has_kernels(features):
        return kernels.correlate(features, d_outputs, pairs)
    return torch.stack(
        [
            features.index_select(0, sources).T @ d_outputs.index_select(0, targets)
            for sources, targets in pairs.by_tap()
        ]
    )
