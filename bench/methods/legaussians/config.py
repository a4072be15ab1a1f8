"""LEGaussians' settings. docs/legaussians.md says which values are the paper's and which are our choices."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config, Preset
from bench.methods.common.field_config import AS_PAINTED, FieldConfig


class DinoConfig(Config):
    weight: NonNegativeFloat = 0.15
    """Of DINO's cosine beside that of language. At 0 the model is neither downloaded nor run."""
    model: str = "facebook/dinov2-small"
    """DINOv2: a Hugging Face name or a folder."""
    side: PositiveInt = 336
    """Images are resized to this longer side."""


class CodebookConfig(Config):
    size: PositiveInt = 128
    """Entries."""
    steps: NonNegativeInt = 100
    """Of AdamW, whose rate falls to a tenth over the first 1,000."""
    views: PositiveInt = 4
    """In a step."""
    samples: PositiveInt = 1024
    """Most pixels of each view that the codebook is fitted to."""
    rate: PositiveFloat = 0.005
    """AdamW's first learning rate."""
    balance: NonNegativeFloat = 1.0
    """Weight of the loss that spreads pixels over the entries."""


class UncertaintyConfig(Config):
    rate: NonNegativeFloat = 0.05
    """Adam's learning rate for each Gaussian's uncertainty; 0 holds it at its start."""
    smoothing: NonNegativeFloat = 1.0
    """Weight of the pull towards a smooth function of position, which is stronger where a Gaussian is uncertain."""
    smoother: tuple[PositiveInt, ...] = (64, 64)
    """Widths of that function's hidden layers."""


class LEGaussiansConfig(FieldConfig):
    dimensions: PositiveInt = 8
    """Of each Gaussian's code."""
    steps: NonNegativeInt = 400
    """Each learns from one batch."""
    rate: PositiveFloat = 0.05
    """Adam's learning rate for the codes."""
    spread: PositiveFloat = 0.02
    """The standard deviation of the first codes. Their noise blends away in pixels, but not in a selection."""
    decoder: tuple[PositiveInt, ...] = (64,)
    """Widths of the hidden layers, from a code to the codebook's entries."""
    network_rate: PositiveFloat = 0.01
    """AdamW's learning rate for the decoder and the smoother."""
    cut: float = Field(0.5, ge=0, lt=1)
    """A text selects the Gaussians that are this far from a relevancy of 0.5 to the scene's greatest."""
    dino: DinoConfig = DinoConfig()
    codebook: CodebookConfig = CodebookConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()


PRESETS: dict[Preset, LEGaussiansConfig] = {
    "default": LEGaussiansConfig(),
    "paper": LEGaussiansConfig(
        steps=30_000,
        rate=1e-3,
        spread=1,
        rays=65_536,
        batch=65_536,
        min_patch=0,
        min_seen=0,
        tree=AS_PAINTED,
        decoder=(128, 256),
        network_rate=1e-3,
        cut=0,
        dino=DinoConfig(side=1260, weight=0.5),
        codebook=CodebookConfig(steps=2000, views=32, samples=60 * 90, rate=1e-4),
        uncertainty=UncertaintyConfig(smoother=(128, 128, 128, 128)),
    ),
}
