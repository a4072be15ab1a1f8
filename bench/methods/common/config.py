"""Settings of the parts that methods share. Equation numbers are TreeGaussian's."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config


class RayConfig(Config):
    """How features are rendered in training. A method's settings inherit these."""

    form: Literal["kept", "literal"] = "kept"
    """Train through kept blend weights of sampled rays, or rasterise every pixel at each step."""
    rays: NonNegativeInt = 16_384
    """Kept for each view in each stage; 0 keeps all."""
    min_weight: float = Field(0.01, ge=0, lt=1)
    """Lighter blend weights are not kept."""


class TrainingConfig(Config):
    """One stage of contrastive learning."""

    steps: NonNegativeInt
    """Each learns from one view."""
    rate: PositiveFloat = 0.03
    """Adam's learning rate."""
    pull: bool = True
    """Equation 3 or 5."""
    push: bool = True
    """Equation 4 or 6."""
    pull_reduction: Literal["mean", "sum"] = "mean"
    """`sum` is the equation as printed; `mean` averages over each mask's pixels, then over masks."""
    push_offset: PositiveFloat = 0.1
    """Added to each squared distance, without which push is singular where two prototypes meet."""


class LanguageConfig(Config):
    region: Literal["visible", "silhouette"] = "visible"
    """What of a node is matched with masks. `silhouette` is OpenGaussian's rule, which ignores occlusion."""
    min_views: PositiveInt = 2
    """A node matched in fewer views has no language."""
    min_agreement: float = Field(0.8, gt=0, le=1)
    """In what share of the views that show both well must two nodes lie in one mask, to be pieces of one thing."""
