"""PTv3's parts. Containers of a single layer give parameters the names that checkpoints use."""

from collections import OrderedDict

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, gelu

from bench.nets.config import Ptv3Config
from bench.nets.ptv3.attention import PatchAttention, RelativePositionBias
from bench.nets.ptv3.patches import Patches
from bench.nets.sparse.layers import SubmanifoldConv, batch_norm
from bench.nets.sparse.sites import Halving, Sites

Kept = Bool[Tensor, "2 n 1"]
"""The voxels that take a block's attention, and those that take its MLP."""


class Stem(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, config: Ptv3Config) -> None:
        super().__init__()
        self.conv = SubmanifoldConv(in_channels, out_channels, config.stem_kernel)
        self.norm = batch_norm(out_channels, config.norm_momentum)

    def forward(self, x: Float[Tensor, "n c_in"], sites: Sites) -> Float[Tensor, "n c_out"]:
        return gelu(self.norm(self.conv(x, sites)))


class Block(nn.Module):
    """A convolution that encodes position, then attention, then an MLP, each as a residual."""

    def __init__(self, channels: int, heads: int, drop_path: float, config: Ptv3Config) -> None:
        super().__init__()
        hidden = config.mlp_ratio * channels
        bias = RelativePositionBias(config.patch_size, heads) if config.relative_positions else None
        mlp = OrderedDict(fc1=nn.Linear(channels, hidden), act=nn.GELU(), fc2=nn.Linear(hidden, channels))
        self.drop_path = drop_path
        self.cpe = nn.ModuleList(
            [SubmanifoldConv(channels, channels, bias=True), nn.Linear(channels, channels), nn.LayerNorm(channels)]
        )
        self.norm1 = nn.Sequential(nn.LayerNorm(channels))
        self.attn = PatchAttention(channels, heads, bias)
        self.norm2 = nn.Sequential(nn.LayerNorm(channels))
        self.mlp = nn.Sequential(nn.Sequential(mlp))

    def forward(
        self, x: Float[Tensor, "n c"], context: Float[Tensor, "n c"], sites: Sites, patches: Patches, kept: Kept | None
    ) -> tuple[Float[Tensor, "n c"], Float[Tensor, "n c"]]:
        """The new features, and the MLP's share of them. The convolution reads `context`."""
        conv, linear, norm = self.cpe
        x = x + norm(linear(conv(context, sites)))
        x = x + self._drop(self.attn(self.norm1(x), sites.grid, patches), kept, 0)
        branch = self._drop(self.mlp(self.norm2(x)), kept, 1)
        return x + branch, branch

    def draw(self, voxels: int, device: torch.device) -> Kept:
        """Stochastic depth, voxel by voxel."""
        return torch.stack([torch.rand(voxels, 1, device=device) for _ in range(2)]) >= self.drop_path

    def _drop(self, branch: Tensor, kept: Kept | None, which: int) -> Tensor:
        return branch if kept is None else branch * (kept[which].to(branch.dtype) / (1 - self.drop_path))


class Pooling(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, momentum: float) -> None:
        super().__init__()
        self.proj = nn.Linear(in_channels, out_channels)
        self.norm = nn.Sequential(batch_norm(out_channels, momentum), nn.GELU())

    def forward(self, x: Float[Tensor, "fine c_in"], halving: Halving) -> Float[Tensor, "coarse c_out"]:
        return self.norm(embedding_bag(halving.children, self.proj(x), halving.starts, mode="max"))


class Unpooling(nn.Module):
    def __init__(self, in_channels: int, skip_channels: int, out_channels: int, momentum: float) -> None:
        super().__init__()
        self.proj, self.proj_skip = (
            nn.Sequential(nn.Linear(channels, out_channels), batch_norm(out_channels, momentum), nn.GELU())
            for channels in (in_channels, skip_channels)
        )

    def forward(
        self, x: Float[Tensor, "coarse c_in"], skip: Float[Tensor, "fine c_skip"], halving: Halving
    ) -> tuple[Float[Tensor, "fine c_out"], Float[Tensor, "fine c_out"]]:
        """The merged features, and the skip's share of them, which is all that the next convolution reads."""
        skip = self.proj_skip(skip)
        return skip + self.proj(x).index_select(0, halving.parents), skip
