"""The settings of training-free lifting."""

from pydantic import Field, NonNegativeInt, PositiveInt

from bench.config import Config, Preset


class LiftConfig(Config):
    rays: NonNegativeInt = 80_000
    """Most pixels of a view that are lifted, on a regular grid; 0 lifts all."""
    min_weight: float = Field(0.01, ge=0, lt=1)
    """Lighter blend weights are left out."""
    rank: PositiveInt = 64
    """Embeddings are kept in this many principal directions of the scene's masks."""
    cut: float = Field(0.45, ge=0, lt=1)
    """How far from an even relevancy to the scene's greatest a selected Gaussian's must be."""
    click_cosine: float = Field(0.8, ge=-1, le=1)
    """A click selects Gaussians above this cosine with it, about the mean of the scene's embeddings."""


PRESETS: dict[Preset, LiftConfig] = {"default": LiftConfig(), "paper": LiftConfig(rays=0, min_weight=0, rank=128)}
