"""GARField's settings. docs/garfield.md says which values are the paper's and which are our choices."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Preset
from bench.methods.common.field_config import AS_PAINTED, AffinityConfig, Thresholds


class GarfieldConfig(AffinityConfig):
    dimensions: PositiveInt = 16
    """Of each Gaussian's feature, which stands for the paper's hash grid."""
    steps: NonNegativeInt = 400
    """Each learns from one batch."""
    rate: PositiveFloat = 0.03
    """Adam's first learning rate for the features. Both rates fall to a tenth."""
    network_rate: PositiveFloat = 0.005
    """Adam's first learning rate for the network."""
    network: tuple[PositiveInt, ...] = Field((64, 64, 16), min_length=1)
    """Widths of the layers from a feature and a size to an affinity vector, which is the last."""
    group: int = Field(64, ge=2)
    """Rays are compared in pairs within groups of this many."""
    max_size: PositiveFloat = 2.0
    """Larger masks are dropped. The unit is the viewing distance."""
    query_size: PositiveFloat = 0.8
    """A click is answered at this multiple of the size of the masks around it, at the run's scale."""
    thresholds: Thresholds = Thresholds(whole=0.9, part=0.9, subpart=0.9)


PRESETS: dict[Preset, GarfieldConfig] = {
    "default": GarfieldConfig(),
    "paper": GarfieldConfig(
        steps=28_000,
        rate=1e-3,
        network_rate=1e-4,
        network=(256,) * 5,
        group=256,
        rays=65_536,
        min_patch=0,
        min_seen=0,
        tree=AS_PAINTED,
        consensus=False,
    ),
}
