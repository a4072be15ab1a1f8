"""Batch norm across ranks. Torch's refuses CPU tensors, and could not keep one running mean for several teams."""

import torch
from jaxtyping import Float
from torch import Tensor

from bench.nets.sparse.layers import BatchNorm
from bench.nets.training.ranks import summed


def normalise(own_team: int, teams: int, layer: BatchNorm, features: Float[Tensor, "n c"]) -> Float[Tensor, "n c"]:
    """By the statistics of this team's shard. The running ones take in every team's, in the order of the shards."""
    x = features.to(layer.weight.dtype)
    # Sums of squares would cancel in single precision.
    variance, mean = (moment.double() for moment in torch.var_mean(x, dim=0, correction=0))
    sums = mean.new_zeros(teams, 3, len(mean))
    sums[own_team] = len(x) * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    for team, (count, first, second) in enumerate(summed(sums)):
        mean, variance = (first / count).to(x), (second / count - (first / count).square()).clamp(min=0).to(x)
        has_statistics = count > 1  # As in `BatchNorm`, but with no wait for the device.
        if team == own_team:
            centre = torch.where(has_statistics, mean, layer.running_mean)
            scale = layer.weight * (torch.where(has_statistics, variance, layer.running_var) + layer.eps).rsqrt()
        with torch.no_grad():
            momentum = has_statistics.to(x) * layer.momentum
            layer.running_mean.lerp_(mean, momentum)
            layer.running_var.lerp_(variance * (count / (count - 1).clamp(min=1)).to(x), momentum)
            layer.num_batches_tracked += has_statistics[0]
    return torch.addcmul(layer.bias, x - centre, scale).to(features.dtype)
