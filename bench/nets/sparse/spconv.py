"""Submanifold convolution through spconv, an optional CUDA back end."""

from functools import cache
from importlib.util import find_spec

import torch
from jaxtyping import Float
from torch import Tensor, nn

from bench.errors import InputError
from bench.nets.sparse.sites import Sites


def require_spconv() -> None:
    if find_spec("spconv") is None:
        raise InputError("The setting spconv=true needs spconv. Unset it, or build spconv from its source.")


def convolve_with_spconv(
    features: Float[Tensor, "n c_in"], weight: Float[Tensor, "c_out k k k c_in"], sites: Sites
) -> Float[Tensor, "n c_out"]:
    from spconv.pytorch import SparseConvTensor

    scenes, *extents = sites.shape
    indices = torch.column_stack([sites.batch, sites.grid]).int()
    tensor = SparseConvTensor(features.to(weight.dtype), indices, extents, scenes, indice_dict=sites.spconv_tables)
    result = torch.func.functional_call(_layer(weight.shape), {"weight": weight}, (tensor,))
    sites.spconv_tables = result.indice_dict
    return result.features


@cache
def _layer(shape: torch.Size) -> nn.Module:
    """It stays in training mode, since spconv's evaluation mode omits the tables that gradients need."""
    from spconv.pytorch import SubMConv3d

    out_channels, size, _, _, in_channels = shape
    with torch.random.fork_rng(devices=[]):  # Its own weights are never used, and must not move the run's seed on.
        return SubMConv3d(in_channels, out_channels, size, bias=False, indice_key=f"size{size}")
