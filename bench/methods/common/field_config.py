"""Settings shared by the fields: methods that keep a feature on each Gaussian, and no clusters."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config
from bench.priors.object_tree import TreeConfig

AS_PAINTED = TreeConfig(fill=False, edges=False, cut=False, min_share=0)
"""Each level's masks as the priors give them."""


class FieldConfig(Config):
    """A field's own settings inherit these."""

    dimensions: PositiveInt
    """Of each Gaussian's feature."""
    steps: NonNegativeInt
    """Each learns from one batch."""
    rate: PositiveFloat
    """Adam's learning rate for the features."""
    rays: NonNegativeInt = 16_384
    """Kept for each view; 0 keeps all."""
    batch: PositiveInt = 4096
    """Most rays in a step, all from one view."""
    min_weight: float = Field(0.01, ge=0, lt=1)
    """Lighter blend weights are not kept."""
    min_patch: float = Field(0.0002, ge=0, lt=1)
    """A patch, which is all the pixels with one set of masks, gets no rays under this share of the image."""
    min_seen: NonNegativeFloat = 1.0
    """A Gaussian with no more blend weight than this, over all kept rays, takes the feature of the nearest that has."""
    tree: TreeConfig = TreeConfig()


class Thresholds(Config):
    """A click selects the Gaussians whose cosine with it is above that of the run's scale."""

    whole: float = Field(ge=-1, le=1)
    """The least cosine at whole scale."""
    part: float = Field(ge=-1, le=1)
    """At part scale."""
    subpart: float = Field(ge=-1, le=1)
    """At subpart scale."""


class AffinityConfig(FieldConfig):
    thresholds: Thresholds
    consensus: bool = True
    """Name each mask's click by all the masks whose clicks it would select, not by its own alone."""
