"""InstanceGaussian's settings. Lengths are in viewing distances."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config, Preset
from bench.methods.opengaussian.config import AssociationConfig, InstanceConfig, PhaseConfig


class MergeConfig(Config):
    reach: NonNegativeFloat = 0.08
    """Neighbouring segments link if their codes, as colours, are closer than this."""
    voxel: PositiveFloat = 0.01
    """Segments are neighbours if they occupy equal or face-adjacent voxels of this side."""
    spacings: NonNegativeFloat = 2.0
    """A voxel is at least this many times the median distance from an anchor to the next."""
    min_anchors: NonNegativeInt = 1
    """Smaller segments never link."""


class InstanceGaussianConfig(InstanceConfig):
    pull: NonNegativeFloat = 0.03
    """The weight of the loss within masks, against that between them."""
    children: PositiveInt = 3
    """The mean number of Gaussians that share an anchor's feature."""
    margin: PositiveFloat = 0.4
    """Late in each training, masks whose squared distance exceeds this no longer repel."""
    features: PhaseConfig = PhaseConfig(steps=300, rate=0.02)
    settling: PhaseConfig = PhaseConfig(steps=100, rate=0.01)
    segments: PositiveInt = 4000
    """Into how many pieces the anchors are first cut."""
    frequency: NonNegativeFloat = 14.0
    """Of the positional code, in radians a unit."""
    segment_codes: PhaseConfig = PhaseConfig(steps=400, rate=0.04)
    merge: MergeConfig = MergeConfig()
    instance_codes: PhaseConfig = PhaseConfig(steps=100, rate=0.05)
    association: AssociationConfig = AssociationConfig(alpha=0.7)


PRESETS: dict[Preset, InstanceGaussianConfig] = {
    "default": InstanceGaussianConfig(),
    "paper": InstanceGaussianConfig(
        rays=16_384,
        max_side=1920,
        min_weight=0.01,
        pull=0.01,
        children=5,
        segments=1000,
        frequency=4,
        features=PhaseConfig(steps=10_000, rate=1e-3),
        settling=PhaseConfig(steps=10_000, rate=1e-4),
        segment_codes=PhaseConfig(steps=10_000, rate=1e-3),
        merge=MergeConfig(reach=0.1, voxel=0.025, spacings=0, min_anchors=10),
        instance_codes=PhaseConfig(steps=5000, rate=1e-3),
        association=AssociationConfig(alpha=0.7, min_views=5),
    ),
}
