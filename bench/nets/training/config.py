"""Settings of training and evaluation. Lengths are in metres."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from bench.config import Config, Preset

Share = Annotated[float, Field(ge=0, le=1)]


class AugmentationConfig(Config):
    dropout: Share = 0.2
    """The chance of losing a fifth of the points."""
    turn: NonNegativeFloat = 180
    """The largest turn about the vertical, in degrees."""
    tilt: NonNegativeFloat = 180 / 64
    """The largest turn about x and y, in degrees."""
    scale: float = Field(0.1, ge=0, lt=1)
    """The largest relative change of size."""
    mirror: Share = 0.5
    """The chance for each of x and y."""
    jitter: NonNegativeFloat = 0.005
    """The standard deviation of noise on positions."""
    elastic: Share = 0.95
    """The chance of elastic distortion."""
    contrast: Share = 0.2
    """The chance of stretching colours towards their full range."""
    colour_shift: Share = 0.05
    """The largest shift of each channel, on a scale of 0 to 1."""
    colour_noise: Share = 0.05
    """The standard deviation of noise on each colour."""
    mix: Share = 0.8
    """The chance that a batch's scans are merged in pairs (Mix3D). Instance segmentation never merges them."""


class TrainingConfig(Config):
    epochs: PositiveInt = 800
    """Passes over the training scans."""
    batch: PositiveInt = 12
    """Scans in a step."""
    shards: PositiveInt = 4
    """A step's scans go through the network in this many parts, which computes what as many GPUs would."""
    max_points: int = Field(102_400, ge=100)
    """Each sampled scan is cropped to a ball of this many."""
    rate: float = Field(5e-3, gt=0)
    """AdamW's peak learning rate."""
    block_rate: NonNegativeFloat = 0.1
    """Multiplies the rate of the parameters in the backbone's blocks."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW's."""
    max_gradient: NonNegativeFloat = 0
    """Shorten a step's gradient to this length; 0 leaves it alone."""
    warm_up: float = Field(0.05, ge=0, lt=1)
    """The share of the steps in which the rate rises. Then it falls along a cosine."""
    lovasz: bool = False
    """Add the Lovász loss to cross-entropy."""
    mixed_precision: bool = True
    """Use float16 on CUDA. A CPU always trains in float32."""
    scene_share: float = Field(1, gt=0, le=1)
    """Train on this share of the scans."""
    labelled_points: PositiveInt | None = None
    """Keep only this many labels in each training scan."""
    subset_seed: int = Field(0, ge=0)
    """Chooses those scans and labels, apart from the run's seed, so that all methods and seeds get the same."""
    augmentation: AugmentationConfig = AugmentationConfig()


class EvaluationConfig(Config):
    mode: Literal["one-pass", "precise"] = "one-pass"
    """One point of each cell answers for the cell, or every point is run, in fragments. Instances take one pass."""
    views: Literal["turns", "scales", "plain"] = "turns"
    """The precise test's 13 copies of a scan (as for ScanNet), its 10 (as for S3DIS), or the scan alone."""
    thinning: float = Field(0, ge=0)
    """If not 0, the precise test first keeps one point in each cell of this size. Pointcept's ScanNet++ has 0.01."""


TRAINING_PRESETS: dict[Preset, TrainingConfig] = {
    "default": TrainingConfig(
        epochs=120,
        batch=2,
        shards=1,
        max_points=8000,
        rate=2e-3,
        block_rate=1,
        max_gradient=1,
        lovasz=True,
        augmentation=AugmentationConfig(elastic=0.3, mix=0),
    ),
    "paper": TrainingConfig(),
}
EVALUATION_PRESETS: dict[Preset, EvaluationConfig] = {
    "default": EvaluationConfig(),
    "paper": EvaluationConfig(mode="precise"),
}
