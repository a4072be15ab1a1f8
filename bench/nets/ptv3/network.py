"""The U-Net of serialised attention."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from bench.nets.config import Ptv3Config
from bench.nets.ptv3.blocks import Block, Kept, Pooling, Stem, Unpooling
from bench.nets.ptv3.patches import Level
from bench.nets.serialisation import CURVES, curve_codes
from bench.nets.sparse.sites import Sites
from bench.nets.voxels import Part, Voxels, rows_of


class Lots(NamedTuple):
    """All that a pass takes from chance or from its batch as a whole, so that part of a batch can run alone."""

    depth: int
    """Of the cube that the curves fill."""
    curves: list[list[int]]
    """The order in which each level's blocks take them."""
    kept: dict[Block, Kept]


class Ptv3(nn.Module):
    def __init__(self, config: Ptv3Config, in_channels: int) -> None:
        super().__init__()
        self.config, self.out_channels = config, config.decoder_channels[0]
        widths, momentum = config.encoder_channels, config.norm_momentum
        self.embedding = nn.ModuleDict({"stem": Stem(in_channels, widths[0], config)})

        self.enc = nn.ModuleDict()
        for level, rates in enumerate(_drop_rates(config.drop_path, config.encoder_depths)):
            down = {"down": Pooling(widths[level - 1], widths[level], momentum)} if level else {}
            self.enc[f"enc{level}"] = self._stage(down, widths[level], config.encoder_heads[level], rates)

        self.dec = nn.ModuleDict()
        up_widths = (*config.decoder_channels, widths[-1])
        for level, rates in reversed(list(enumerate(_drop_rates(config.drop_path, config.decoder_depths)))):
            up = {"up": Unpooling(up_widths[level + 1], widths[level], up_widths[level], momentum)}
            self.dec[f"dec{level}"] = self._stage(up, up_widths[level], config.decoder_heads[level], rates[::-1])

    def forward(self, voxels: Voxels) -> Float[Tensor, "n out_channels"]:
        sites = Sites(voxels.grid, voxels.batch)
        if isinstance(voxels, Part):
            lots = self.draw(Sites(voxels.whole.grid, voxels.whole.batch), voxels.scenes)
        else:
            lots = self.draw(sites)
        level = Level(sites, curve_codes(sites.grid, lots.depth), self.config.patch_size, lots.curves)
        x = self.embedding["stem"](voxels.features, level.sites)
        skips = []
        for stage in self.enc.values():
            if (down := getattr(stage, "down", None)) is not None:
                skips.append((x, level))
                x, level = down(x, level.sites.halved), level.halved()
            x = self._run_blocks(stage, x, x, level, lots)
        for stage in self.dec.values():
            skip, level = skips.pop()
            x, context = stage.get_submodule("up")(x, skip, level.sites.halved)
            x = self._run_blocks(stage, x, context, level, lots)
        return x

    def draw(self, sites: Sites, scenes: range | None = None) -> Lots:
        """For a whole batch, keeping what concerns `scenes`. Seeds' results depend on the order of these draws."""
        levels, curves = [sites], []
        kept: dict[Block, Kept] = {}
        for _ in self.dec:
            levels.append(levels[-1].halved.coarse)
        shuffle = self.training and self.config.shuffle_orders
        for stage, level in zip([*self.enc.values(), *self.dec.values()], levels + levels[-2::-1], strict=True):
            if stage in self.enc.values():
                curves.append(torch.randperm(len(CURVES)).tolist() if shuffle else list(range(len(CURVES))))
            rows = rows_of(scenes, level.batch) if scenes else slice(None)
            dropping = [block for block in _blocks(stage) if self.training and block.drop_path]
            kept |= {block: block.draw(len(level), level.grid.device)[:, rows] for block in dropping}
        extent = max(sites.shape[1:])
        return Lots((extent if self.config.version == "v1.6" else extent - 1).bit_length(), curves, kept)

    def _stage(self, entry: dict, channels: int, heads: int, drop_rates: list[float]) -> nn.ModuleDict:
        blocks = {f"block{i}": Block(channels, heads, rate, self.config) for i, rate in enumerate(drop_rates)}
        return nn.ModuleDict(entry | blocks)

    def _run_blocks(self, stage: nn.Module, x: Tensor, context: Tensor, level: Level, lots: Lots) -> Tensor:
        for index, block in enumerate(_blocks(stage)):
            x, branch = block(x, context, level.sites, level.patches(index), lots.kept.get(block))
            context = branch if self.config.version == "v1.5.1" else x
        return x


def _blocks(stage: nn.Module) -> list[Block]:
    return [layer for layer in stage.children() if isinstance(layer, Block)]


def _drop_rates(deepest: float, depths: tuple[int, ...]) -> list[list[float]]:
    """Rates that rise evenly over all the blocks, level by level."""
    return [rates.tolist() for rates in torch.linspace(0, deepest, sum(depths), device="cpu").split(list(depths))]
