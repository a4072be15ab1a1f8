"""OpenGaussian's settings. Lengths are in viewing distances."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config, Preset
from bench.methods.common.config import RayConfig


class PhaseConfig(Config):
    steps: NonNegativeInt
    """Each learns from one view."""
    rate: PositiveFloat
    """Adam's learning rate."""


class CodebookConfig(PhaseConfig):
    size: PositiveInt
    """The number of roots, or the most leaves of a root."""
    interval: PositiveInt
    """Steps from one round of k-means to the next."""


class AssociationConfig(Config):
    max_variance: PositiveFloat = 0.006
    """Masks over which the features vary more are discarded, as they span several things."""
    alpha: float = Field(0.8, gt=0, lt=1)
    """A cluster's silhouette is where, drawn alone, it is more opaque than this."""
    min_score: float = Field(0.2, ge=0, lt=1)
    """A match needs more than this of IoU x (1 - the L1 distance of features)."""
    pooling: Literal["mean", "median"] = "mean"
    """Of the matched masks' embeddings. The median is of the five largest masks."""
    min_views: PositiveInt = 2
    """A text selects only clusters matched in so many views."""
    min_label_views: PositiveInt = 2
    """Only clusters matched in so many views label points."""
    borrow: bool = True
    """A point without language takes the nearest that has. Otherwise it gets the first class, as in the original."""


class InstanceConfig(RayConfig):
    """What InstanceGaussian has in common with OpenGaussian."""

    rays: NonNegativeInt = 4096
    """Kept for each view in each stage; 0 keeps all."""
    min_weight: float = Field(0.02, ge=0, lt=1)
    """Lighter blend weights are not kept."""
    max_side: PositiveInt = 320
    """Larger masks are shrunk to this."""
    dimensions: PositiveInt = 6
    """Of the instance features."""
    pull: NonNegativeFloat = 0.1
    """The weight of the loss within masks, against that between them."""


class SelectionConfig(Config):
    candidates: PositiveInt = 10
    """How many leaves, in order of cosine with the text, may be selected."""
    reach: NonNegativeFloat = 0.9
    """They join the best leaf if their centres lie within this distance of its centre."""
    max_scale: PositiveFloat = 0.025
    """Gaussians with a longer axis are never selected."""
    min_gaussians: NonNegativeInt = 10
    """A smaller selection is empty."""
    outliers: bool = True
    """Drop Gaussians that are unusually far from their neighbours in the selection."""


class OpenGaussianConfig(InstanceConfig):
    features: PhaseConfig = PhaseConfig(steps=320, rate=0.05)
    hardest_from: float = Field(0.2, ge=0, le=1)
    """After this share of the features' steps, a mask is pushed mainly from those most like it."""
    position_weight: NonNegativeFloat = 2.0
    """Of position against features, for the roots."""
    roots: CodebookConfig = CodebookConfig(steps=64, rate=0.005, size=64, interval=32)
    leaves: CodebookConfig = CodebookConfig(steps=32, rate=0.005, size=10, interval=32)
    association: AssociationConfig = AssociationConfig(min_score=0.1)
    selection: SelectionConfig = SelectionConfig()


PRESETS: dict[Preset, OpenGaussianConfig] = {
    "default": OpenGaussianConfig(),
    "paper": OpenGaussianConfig(
        rays=16_384,
        min_weight=0.01,
        max_side=1920,
        hardest_from=0.5,
        features=PhaseConfig(steps=10_000, rate=1e-3),
        roots=CodebookConfig(steps=10_000, rate=1e-4, size=64, interval=200),
        leaves=CodebookConfig(steps=300, rate=1e-3, size=10, interval=50),
        association=AssociationConfig(min_views=5, borrow=False),
        selection=SelectionConfig(min_gaussians=100),
    ),
}
