"""Everything that `--set` can change."""

from typing import Any, Literal

from pydantic import NonNegativeInt, field_validator

from bench.config import Config, Preset
from bench.oracles.config import OracleConfig
from bench.priors.config import EMBEDDING_PRESETS, MASK_PRESETS, EmbeddingConfig, MaskConfig
from bench.runs.catalog import DatasetEntry, MethodEntry
from bench.splat.config import FIT_PRESETS, FitConfig


class Settings[MethodConfig: Config, DataConfig: Config](Config):
    hold_out_every: NonNegativeInt = 8
    """Withhold every n-th view, from the first, from geometry, priors and the method; 0 withholds none."""
    priors: Literal["sam", "langsplat", "oracle", "none"] = "sam"
    """`langsplat` reads each scene's language_features/. `oracle` uses the truth. `none` is for outside methods."""
    data: DataConfig
    geometry: FitConfig
    masks: MaskConfig
    embeddings: EmbeddingConfig
    oracle: OracleConfig = OracleConfig()
    method: MethodConfig

    @field_validator("hold_out_every")
    @classmethod
    def _leaves_some_views(cls, every: int) -> int:
        if every == 1:
            raise ValueError("that would withhold every view")
        return every


class TrainedSettings[MethodConfig: Config, DataConfig: Config](Config):
    """A trained method uses no priors, and has its own settings for geometry."""

    data: DataConfig
    method: MethodConfig


def preset_settings(preset: Preset, method: MethodEntry, dataset: DatasetEntry) -> Any:
    own = {"data": dataset.config(method.is_trained), "method": method.config(preset)}
    shared = {"geometry": FIT_PRESETS[preset], "masks": MASK_PRESETS[preset], "embeddings": EMBEDDING_PRESETS[preset]}
    kind: Any = TrainedSettings if method.is_trained else Settings
    return kind[type(own["method"]), type(own["data"])](**own, **({} if method.is_trained else shared))
