"""Blend weights: with frozen geometry, rendering is a fixed sparse matrix, W[ray, Gaussian] = alpha x T."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int, Int32
from numba import prange
from scipy import sparse
from torch import Tensor

from bench.splat.lanes import compiled, threaded


@dataclass(frozen=True, eq=False)
class BlendWeights:
    """Rows of W, compressed, with a column only for each Gaussian that some ray meets.

    `W @ f` renders features and is differentiable; `W.spread(g)` is W'g, which also gives importance (g = 1), a mask's
    mass on each Gaussian (g = the mask) and training-free lifting (W'y / W'1).
    """

    gaussians: Int[Tensor, "columns"]
    """The Gaussian of each column, ascending. Operands and results are in this order."""
    starts: Int[Tensor, "rays+1"]
    columns: Int32[Tensor, "entries"]
    values: Float[Tensor, "entries"]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __matmul__(self, features: Float[Tensor, "columns channels"]) -> Float[Tensor, "rays channels"]:
        return _Blend.apply(self, features)

    def to(self, device: torch.device) -> BlendWeights:
        return BlendWeights(*(tensor.to(device) for tensor in vars(self).values()))

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts, columns and values, for a CPU kernel."""
        return self.starts.numpy(), self.columns.numpy().view(np.uint32), self.values.numpy()

    def as_sparse(self, gaussians: int) -> Float[sparse.csr_array, "rays gaussians"]:
        """On the CPU, with a column for each of the scene's Gaussians."""
        met, starts, columns, values = (tensor.cpu().numpy() for tensor in vars(self).values())
        return sparse.csr_array((values, met[columns], starts), (len(self), gaussians))

    def spread(self, signal: Float[Tensor, "rays channels"]) -> Float[Tensor, "columns channels"]:
        result = signal.new_zeros(len(self.gaussians), signal.shape[1])
        if signal.device.type != "cpu":
            return result.index_add_(0, self.columns, self.values[:, None] * signal[self._rays()])
        _spread(*self.arrays(), (0,) * signal.shape[1], signal.contiguous().numpy(), result.numpy())
        return result

    def _gather(self, features: Tensor) -> Tensor:
        result = features.new_zeros(len(self), features.shape[1])
        if features.device.type != "cpu":
            return result.index_add_(0, self._rays(), self.values[:, None] * features[self.columns])
        _gather(*self.arrays(), (0,) * features.shape[1], features.contiguous().numpy(), result.numpy())
        return result

    def _rays(self) -> Int[Tensor, "entries"]:
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: BlendWeights, features: Tensor) -> Tensor:
        ctx.weights = weights
        return weights._gather(features.detach())

    @staticmethod
    def backward(ctx: Any, d_rays: Tensor) -> tuple[None, Tensor]:
        return None, ctx.weights.spread(d_rays)


@threaded
def _gather(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, channels: tuple, features: np.ndarray, rays: np.ndarray
) -> None:
    for ray in prange(len(rays)):
        for channel in range(len(channels)):
            blended = np.float32(0)
            for entry in range(np.uint64(starts[ray]), np.uint64(starts[ray + 1])):
                blended += values[entry] * features[columns[entry], channel]
            rays[ray, channel] = blended


@compiled
def _spread(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, channels: tuple, rays: np.ndarray, sums: np.ndarray
) -> None:
    for ray in range(len(rays)):
        for entry in range(np.uint64(starts[ray]), np.uint64(starts[ray + 1])):
            column, value = columns[entry], values[entry]
            for channel in range(len(channels)):
                sums[column, channel] += value * rays[ray, channel]
