"""Self-attention within patches."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, scaled_dot_product_attention

from bench.nets.ptv3.patches import Patches


class RelativePositionBias(nn.Module):
    """For each head, a learnt logit for each offset along each axis."""

    def __init__(self, patch_size: int, heads: int) -> None:
        super().__init__()
        # 15 for patches of 128, as the cube root of 512 falls just short of 8. Checkpoints have that shape.
        self.reach = int(2 * (4 * patch_size) ** (1 / 3))
        self.rpe_table = nn.Parameter(nn.init.trunc_normal_(torch.empty(3 * (2 * self.reach + 1), heads), std=0.02))

    def forward(self, grid: Int[Tensor, "patches length 3"]) -> Float[Tensor, "patches heads length length"]:
        offsets = (grid[:, :, None] - grid[:, None]).clamp_(-self.reach, self.reach)
        entries = offsets + (self.reach + (2 * self.reach + 1) * torch.arange(3, device=grid.device))
        bias = embedding_bag(entries.flatten(0, 2), self.rpe_table, mode="sum")
        return bias.unflatten(0, entries.shape[:3]).permute(0, 3, 1, 2).contiguous()


class PatchAttention(nn.Module):
    def __init__(self, channels: int, heads: int, bias: RelativePositionBias | None) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.rpe = bias

    def forward(self, x: Float[Tensor, "n c"], grid: Int[Tensor, "n 3"], patches: Patches) -> Float[Tensor, "n c"]:
        groups = [self._attend(x, grid, rows) for rows in patches.rows]
        attended = torch.cat(groups) if len(groups) > 1 else groups[0]
        return self.proj(attended.index_select(0, patches.places))

    def _attend(self, x: Tensor, grid: Tensor, rows: Int[Tensor, "patches length"]) -> Float[Tensor, "rows c"]:
        qkv = self.qkv(x.index_select(0, rows.flatten())).view(*rows.shape, 3, self.heads, -1)
        queries, keys, values = (part.transpose(1, 2) for part in qkv.unbind(2))
        bias = None if self.rpe is None else self.rpe(grid[rows]).to(qkv.dtype)
        attended = scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
        return attended.transpose(1, 2).reshape(rows.numel(), -1)
