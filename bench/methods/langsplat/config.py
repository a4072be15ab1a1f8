"""LangSplat's settings. docs/langsplat.md says which values are the paper's and which are our choices."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config, Preset
from bench.methods.common.field_config import AS_PAINTED, FieldConfig


class AutoencoderConfig(Config):
    encoder: tuple[PositiveInt, ...] = (64, 32)
    """Widths of the hidden layers, from the embedding to the code."""
    decoder: tuple[PositiveInt, ...] = (64, 64, 64)
    """Widths of the hidden layers, from the code to the embedding."""
    epochs: NonNegativeInt = 300
    """Passes over the scene's mask embeddings."""
    batch: int = Field(128, ge=2)
    """Embeddings in a step."""
    rate: PositiveFloat = 0.01
    """Adam's first learning rate."""
    last_rate: float = Field(0.05, ge=0, le=1)
    """The share of it to which the rate falls, linearly."""
    noise: NonNegativeFloat = 0.1
    """Added to codes in training, so that those near a mask's own decode to the same language."""


class LangSplatConfig(FieldConfig):
    dimensions: PositiveInt = 3
    """Of the code at each level."""
    steps: NonNegativeInt = 400
    """Each learns from one batch, at all three levels."""
    rate: PositiveFloat = 0.05
    """Adam's learning rate for the codes."""
    cut: float = Field(0.6, ge=0, lt=1)
    """A text selects the Gaussians that are this far from a relevancy of 0.5 to the scene's greatest."""
    autoencoder: AutoencoderConfig = AutoencoderConfig()


PRESETS: dict[Preset, LangSplatConfig] = {
    "default": LangSplatConfig(),
    "paper": LangSplatConfig(
        steps=30_000,
        rate=2.5e-3,
        rays=65_536,
        batch=65_536,
        min_patch=0,
        min_seen=0,
        tree=AS_PAINTED,
        autoencoder=AutoencoderConfig(
            encoder=(256, 128, 64, 32),
            decoder=(16, 32, 64, 128, 256, 256),
            epochs=100,
            batch=64,
            rate=7e-4,
            noise=0,
            last_rate=1,
        ),
    ),
}
