"""The shapes of the networks. Field defaults are the published sizes."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from bench.config import Config, Preset

PointceptVersion = Literal["v1.5.1", "v1.5.2", "v1.6"]
POINTCEPT_VERSIONS: tuple[PointceptVersion, ...] = get_args(PointceptVersion)
Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class BackboneConfig(Config):
    """A U-Net whose cells double in size from each level to the next. Lists run from the finest level."""

    stem_kernel: PositiveInt = 5
    """Side of the first convolution, in cells; odd."""
    norm_momentum: float = Field(0.01, gt=0, le=1)
    """Momentum of batch norm's running statistics. A short schedule needs more for them to settle."""
    spconv: bool = False
    """Run submanifold convolutions through spconv when on CUDA. It must be built from its source."""

    @model_validator(mode="after")
    def _stem_is_centred(self) -> Self:
        if self.stem_kernel % 2 == 0:
            raise ValueError("stem_kernel must be odd")
        return self

    def _require_lengths(self, **lengths: int) -> None:
        for name, length in lengths.items():
            if len(getattr(self, name)) != length:
                raise ValueError(f"{name} must have {length} entries to go with encoder_channels")


class Ptv3Config(BackboneConfig):
    encoder_channels: Sizes = (32, 64, 128, 256, 512)
    """Width of each level."""
    encoder_depths: Sizes = (2, 2, 2, 6, 2)
    """Blocks at each level."""
    encoder_heads: Sizes = (2, 4, 8, 16, 32)
    """Attention heads at each level."""
    decoder_channels: Sizes = (64, 64, 128, 256)
    """Width of each level but the coarsest."""
    decoder_depths: tuple[NonNegativeInt, ...] = (2, 2, 2, 2)
    """Blocks at each level but the coarsest."""
    decoder_heads: Sizes = (4, 4, 8, 16)
    """Attention heads at each level but the coarsest."""
    patch_size: PositiveInt = 1024
    """Voxels that attend to each other."""
    mlp_ratio: PositiveInt = 4
    """Hidden width of a block's MLP, as a multiple of the block's."""
    drop_path: float = Field(0.3, ge=0, lt=1)
    """Chance that a voxel skips a branch of the deepest block, in training."""
    shuffle_orders: bool = True
    """Deal the four curves to the blocks at random, in training."""
    relative_positions: bool = False
    """Add a learnt bias for relative position to attention. The published S3DIS model does, with patches of 128."""
    version: PointceptVersion = "v1.6"
    """The Pointcept release whose forward pass to follow."""

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        levels = len(self.encoder_channels)
        self._require_lengths(encoder_depths=levels, encoder_heads=levels)
        self._require_lengths(decoder_channels=levels - 1, decoder_depths=levels - 1, decoder_heads=levels - 1)
        widths = self.encoder_channels + self.decoder_channels
        for width, heads in zip(widths, self.encoder_heads + self.decoder_heads, strict=True):
            if width % heads:
                raise ValueError(f"{width} channels cannot be shared evenly among {heads} heads")
        return self


class SpUNetConfig(BackboneConfig):
    stem_channels: PositiveInt = 32
    """Width of the first convolution."""
    encoder_channels: Sizes = (32, 64, 128, 256)
    """Width of each level but the finest."""
    encoder_depths: Sizes = (2, 3, 4, 6)
    """Residual blocks at each level but the finest."""
    decoder_channels: Sizes = (96, 96, 128, 256)
    """Width of each level but the coarsest."""
    decoder_depths: Sizes = (2, 2, 2, 2)
    """Residual blocks at each level but the coarsest."""

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        levels = len(self.encoder_channels)
        self._require_lengths(encoder_depths=levels, decoder_channels=levels, decoder_depths=levels)
        return self


class PointGroupConfig(Config):
    radius: PositiveFloat = 0.03
    """Voxels of one class join when, moved to their predicted centres, they are nearer than this; in metres."""
    min_voxels: NonNegativeInt = 100
    """A proposal has more voxels than this."""


PTV3_PRESETS: dict[Preset, Ptv3Config] = {
    "paper": Ptv3Config(),
    "default": Ptv3Config(
        stem_kernel=3,
        norm_momentum=0.1,
        encoder_channels=(32, 48, 64, 96, 128),
        encoder_depths=(1, 1, 2, 2, 2),
        encoder_heads=(1, 2, 2, 3, 4),
        decoder_channels=(32, 48, 64, 96),
        decoder_depths=(1, 1, 1, 1),
        decoder_heads=(1, 2, 2, 3),
        patch_size=64,
        mlp_ratio=2,
        drop_path=0.1,
    ),
}
SPUNET_PRESETS: dict[Preset, SpUNetConfig] = {
    "paper": SpUNetConfig(),
    "default": SpUNetConfig(
        stem_kernel=3,
        norm_momentum=0.1,
        stem_channels=16,
        encoder_channels=(32, 48, 64, 96),
        encoder_depths=(1, 1, 2, 2),
        decoder_channels=(32, 32, 48, 64),
        decoder_depths=(1, 1, 1, 1),
    ),
}
POINTGROUP_PRESETS: dict[Preset, PointGroupConfig] = {
    "paper": PointGroupConfig(),
    "default": PointGroupConfig(radius=0.08, min_voxels=25),
}
