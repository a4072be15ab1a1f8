"""TreeLift's settings. docs/treelift.md says what each earns."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from bench.config import PRESETS as PRESET_NAMES
from bench.config import Config, Preset


class TreeLiftConfig(Config):
    rays: NonNegativeInt = 20_000
    min_weight: float = Field(0.01, ge=0, lt=1)
    landmarks: PositiveInt = 8192
    min_iou: float = Field(0.6, gt=0, le=1)
    match_iou: float = Field(0.6, gt=0, le=1)
    doubt: NonNegativeFloat = 0.05
    min_views: PositiveInt = 2
    min_vote: float = 0.5
    vote_doubt: float = 0.1
    balance: float = 1.0


PRESETS: dict[Preset, TreeLiftConfig] = dict.fromkeys(PRESET_NAMES, TreeLiftConfig())
