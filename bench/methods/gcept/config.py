"""Settings of GCept and of its baselines, which differ in nothing but their input."""

from abc import abstractmethod
from typing import Literal, Self

from pydantic import Field, model_validator

from bench.config import PRESETS as PRESET_NAMES
from bench.config import Config, Preset
from bench.nets.config import (
    POINTGROUP_PRESETS,
    PTV3_PRESETS,
    SPUNET_PRESETS,
    PointceptVersion,
    PointGroupConfig,
    Ptv3Config,
    SpUNetConfig,
)
from bench.nets.training.config import EVALUATION_PRESETS, TRAINING_PRESETS, EvaluationConfig, Share, TrainingConfig
from bench.splat.config import SCAN_FIT_PRESETS, ImportanceKind, ScanFitConfig

FeatureSet = Literal["I", "II", "III", "IV", "V", "VI"]
GAUSSIAN_SETS = ("IV", "V", "VI")


class SegmentationConfig(Config):
    features: FeatureSet
    cell: float = Field(ge=0.005)
    """The network sees one point, or one Gaussian, in each cell of this size, in metres."""
    height: bool
    """Give the height above the floor as a further feature. The papers do not."""
    training: TrainingConfig
    evaluation: EvaluationConfig
    pointgroup: PointGroupConfig

    @property
    @abstractmethod
    def network(self) -> Ptv3Config | SpUNetConfig: ...


class GCeptConfig(SegmentationConfig):
    features: FeatureSet = "VI"
    """I position, II colour, III normals, all on points; IV Gaussians' shapes, V harmonics, VI weighted sampling."""
    importance: ImportanceKind = "weight"
    """What set VI samples by: compositing weight, visibility frequency, or a mixture."""
    mixture: Share = 0.5
    """Frequency's share of the mixture."""
    geometry: ScanFitConfig
    backbone: Literal["ptv3", "spunet"] = "ptv3"
    """The network, whose shape is under its own name."""
    ptv3: Ptv3Config
    spunet: SpUNetConfig

    @property
    def network(self) -> Ptv3Config | SpUNetConfig:
        return self.ptv3 if self.backbone == "ptv3" else self.spunet


class BaselineConfig(SegmentationConfig):
    features: Literal["I", "II", "III"] = "III"
    """I position, II colour, III colour and normals."""
    checkpoint: str = ""
    """A Pointcept checkpoint to evaluate in place of training."""
    checkpoint_version: PointceptVersion | None = None
    """The Pointcept release that trained it."""

    @model_validator(mode="after")
    def _version_has_a_checkpoint(self) -> Self:
        if self.checkpoint_version and not self.checkpoint:
            raise ValueError("checkpoint_version needs a checkpoint")
        return self


class Ptv3BaselineConfig(BaselineConfig):
    ptv3: Ptv3Config

    @property
    def network(self) -> Ptv3Config:
        return self.ptv3


class SpUNetBaselineConfig(BaselineConfig):
    spunet: SpUNetConfig

    @property
    def network(self) -> SpUNetConfig:
        return self.spunet


def _shared(preset: Preset) -> dict:
    return {
        "cell": {"default": 0.06, "paper": 0.02}[preset],
        "height": preset == "default",
        "training": TRAINING_PRESETS[preset],
        "evaluation": EVALUATION_PRESETS[preset],
        "pointgroup": POINTGROUP_PRESETS[preset],
    }


PRESETS: dict[Preset, GCeptConfig] = {
    name: GCeptConfig(
        **_shared(name), geometry=SCAN_FIT_PRESETS[name], ptv3=PTV3_PRESETS[name], spunet=SPUNET_PRESETS[name]
    )
    for name in PRESET_NAMES
}
PTV3_BASELINE_PRESETS: dict[Preset, Ptv3BaselineConfig] = {
    name: Ptv3BaselineConfig(**_shared(name), ptv3=PTV3_PRESETS[name]) for name in PRESET_NAMES
}
SPUNET_BASELINE_PRESETS: dict[Preset, SpUNetBaselineConfig] = {
    name: SpUNetBaselineConfig(**_shared(name), spunet=SPUNET_PRESETS[name]) for name in PRESET_NAMES
}
