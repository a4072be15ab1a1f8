"""SparseUNet, in the shape of MinkUNet34C. Parameters are named as in Pointcept, so that its checkpoints load."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from bench.nets.config import SpUNetConfig
from bench.nets.sparse.layers import InverseConv, PointwiseConv, StridedConv, SubmanifoldConv, batch_norm
from bench.nets.sparse.sites import Sites
from bench.nets.voxels import Voxels


class SpUNet(nn.Module):
    def __init__(self, config: SpUNetConfig, in_channels: int) -> None:
        super().__init__()
        self.config, self.out_channels = config, config.decoder_channels[0]
        widths = (config.stem_channels, *config.encoder_channels)
        up_widths = (*config.decoder_channels, widths[-1])
        momentum = config.norm_momentum
        self.conv_input = _Normalised(SubmanifoldConv(in_channels, widths[0], config.stem_kernel), momentum)
        self.down, self.up, self.enc, self.dec = (nn.ModuleList() for _ in range(4))
        for level, (fine, coarse, up) in enumerate(zip(widths, widths[1:], up_widths, strict=False)):
            self.down.append(_Normalised(StridedConv(fine, coarse), momentum))
            self.enc.append(_Stage(coarse, coarse, config.encoder_depths[level], momentum))
            self.up.append(_Normalised(InverseConv(up_widths[level + 1], up), momentum))
            self.dec.append(_Stage(up + fine, up, config.decoder_depths[level], momentum))
        self.final: nn.Module = nn.Identity()
        for layer in self.modules():
            if isinstance(layer, SubmanifoldConv | PointwiseConv):
                nn.init.normal_(layer.weight, std=0.02)

    def forward(self, voxels: Voxels) -> Float[Tensor, "n out_channels"]:
        sites = Sites(voxels.grid, voxels.batch)
        x = self.conv_input(voxels.features, sites)
        skips = []
        for down, stage in zip(self.down, self.enc, strict=True):
            skips.append((x, sites))
            x, sites = down(x, sites), sites.halved.coarse
            x = stage(x, sites)
        for up, stage in reversed(list(zip(self.up, self.dec, strict=True))):
            skip, sites = skips.pop()
            x = stage(torch.cat([up(x, sites), skip], dim=1), sites)
        return self.final(x)


class _Normalised(nn.ModuleList):
    def __init__(self, conv: SubmanifoldConv | StridedConv, momentum: float) -> None:
        super().__init__([conv, batch_norm(len(conv.weight), momentum)])

    def forward(self, x: Tensor, sites: Sites) -> Tensor:
        conv, norm = self
        return norm(conv(x, sites)).relu_()


class _Stage(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, depth: int, momentum: float) -> None:
        super().__init__()
        for index in range(depth):
            self.add_module(f"block{index}", _Residual(out_channels if index else in_channels, out_channels, momentum))

    def forward(self, x: Tensor, sites: Sites) -> Tensor:
        for block in self.children():
            x = block(x, sites)
        return x


class _Residual(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, momentum: float) -> None:
        super().__init__()
        self.proj = nn.Sequential()
        if in_channels != out_channels:
            self.proj.extend([PointwiseConv(in_channels, out_channels), batch_norm(out_channels, momentum)])
        self.conv1, self.bn1 = SubmanifoldConv(in_channels, out_channels), batch_norm(out_channels, momentum)
        self.conv2, self.bn2 = SubmanifoldConv(out_channels, out_channels), batch_norm(out_channels, momentum)

    def forward(self, x: Tensor, sites: Sites) -> Tensor:
        hidden = self.bn1(self.conv1(x, sites)).relu_()
        return self.bn2(self.conv2(hidden, sites)).add_(self.proj(x)).relu_()
