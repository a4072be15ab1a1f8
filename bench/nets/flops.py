"""The arithmetic in a network's forward pass. torch's own counter cannot see into our convolution kernels."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from bench.nets.ptv3.attention import PatchAttention
from bench.nets.sparse.layers import PointwiseConv, StridedConv, SubmanifoldConv


def count_flops(network: nn.Module, forward: Callable[[], object]) -> int:
    """Two for each multiply-add of a matrix product, as torch counts, and only for cells that are occupied."""
    counts: list[int] = []
    hooks = [
        module.register_forward_hook(lambda layer, inputs, _: counts.append(_multiply_adds(layer, *inputs)))
        for module in network.modules()
    ]
    try:
        forward()
    finally:
        for hook in hooks:
            hook.remove()
    return 2 * sum(counts)


def _multiply_adds(layer: nn.Module, x: Tensor, *context: Any) -> int:
    if isinstance(layer, nn.Linear | PointwiseConv):
        return x.numel() * len(layer.weight)
    if isinstance(layer, SubmanifoldConv | StridedConv):
        (sites,), (outputs, size, _, _, inputs) = context, layer.weight.shape
        pairs = sites.neighbours(size) if isinstance(layer, SubmanifoldConv) else sites.to_parents
        return len(pairs.sources) * inputs * outputs
    if isinstance(layer, PatchAttention):
        _, patches = context
        return sum(2 * rows.numel() * rows.shape[1] * x.shape[1] for rows in patches.rows)
    return 0
