"""OmniSeg3D's settings. docs/omniseg3d.md says which values are the paper's and which are our choices."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Preset
from bench.methods.common.field_config import AS_PAINTED, AffinityConfig, Thresholds


class OmniSeg3DConfig(AffinityConfig):
    dimensions: PositiveInt = 16
    """Of each Gaussian's feature."""
    steps: NonNegativeInt = 600
    """Each learns from one batch."""
    rate: PositiveFloat = 0.05
    """Adam's learning rate."""
    min_rays: NonNegativeInt = 4
    """A patch takes part in a step only with more rays than this."""
    decay: float = Field(0.2, ge=0, le=1)
    """The weight of each tier of related patches, against that of the tier before it."""
    norm_weight: NonNegativeFloat = 100.0
    """Of the loss that keeps features at unit length."""
    thresholds: Thresholds = Thresholds(whole=0.8, part=0.95, subpart=0.98)


PRESETS: dict[Preset, OmniSeg3DConfig] = {
    "default": OmniSeg3DConfig(),
    "paper": OmniSeg3DConfig(
        steps=10_000,
        rate=0.01,
        rays=65_536,
        batch=32_768,
        min_rays=20,
        decay=0.2,
        min_patch=0,
        min_seen=0,
        tree=AS_PAINTED,
        consensus=False,
    ),
}
