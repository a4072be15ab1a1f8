"""Layers. Each convolution takes the sites of the finer of its two sides."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor, nn

from bench.nets.sparse.convolve import convolve
from bench.nets.sparse.sites import Sites
from bench.nets.sparse.spconv import convolve_with_spconv


def batch_norm(channels: int, momentum: float) -> nn.BatchNorm1d:
    return BatchNorm(channels, eps=1e-3, momentum=momentum)


class BatchNorm(nn.BatchNorm1d):
    momentum: float
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    across_ranks: Callable[[BatchNorm, Tensor], Tensor] | None = None
    """Does its work while several processes train it."""

    def forward(self, features: Tensor) -> Tensor:
        if self.across_ranks:
            return self.across_ranks(self, features)
        if len(features) > 1:
            return super().forward(features)
        # A small crop can shrink to one coarse cell, which has no statistics of its own.
        return nn.functional.batch_norm(
            features, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


class _Convolution(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, size: int, bias: bool) -> None:
        super().__init__()
        bound = (size**3 * in_channels) ** -0.5
        self.weight = nn.Parameter(torch.empty(out_channels, size, size, size, in_channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound)) if bias else None

    def _taps(self) -> Float[Tensor, "taps c_in c_out"]:
        return self.weight.flatten(1, 3).permute(1, 2, 0)

    def _biased(self, features: Tensor) -> Tensor:
        return features if self.bias is None else features + self.bias.to(features.dtype)


class SubmanifoldConv(_Convolution):
    """A dense convolution, read only at the occupied cells."""

    use_spconv = False

    def __init__(self, in_channels: int, out_channels: int, size: int = 3, bias: bool = False) -> None:
        super().__init__(in_channels, out_channels, size, bias)

    def forward(self, features: Float[Tensor, "n c_in"], sites: Sites) -> Float[Tensor, "n c_out"]:
        if self.use_spconv and features.is_cuda:
            return self._biased(convolve_with_spconv(features, self.weight, sites))
        return self._biased(convolve(features, self._taps(), sites.neighbours(self.weight.shape[1])))


class StridedConv(_Convolution):
    """Size and stride 2, onto `sites.halved.coarse`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, size=2, bias=False)

    def forward(self, features: Float[Tensor, "fine c_in"], sites: Sites) -> Float[Tensor, "coarse c_out"]:
        return convolve(features, self._taps(), sites.to_parents)


class InverseConv(StridedConv):
    """The transposed convolution, back onto the sites that were halved."""

    def forward(self, features: Float[Tensor, "coarse c_in"], sites: Sites) -> Float[Tensor, "fine c_out"]:
        return convolve(features, self._taps(), sites.to_parents.reversed())


class PointwiseConv(_Convolution):
    def __init__(self, in_channels: int, out_channels: int, bias: bool = False) -> None:
        super().__init__(in_channels, out_channels, size=1, bias=bias)

    def forward(self, features: Float[Tensor, "n c_in"]) -> Float[Tensor, "n c_out"]:
        # At this size spconv reads its (out, in) buffer as (in, out) without transposing; checkpoints depend on it.
        return self._biased(features @ self.weight.view(features.shape[1], -1))
