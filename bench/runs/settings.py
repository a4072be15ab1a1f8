"""Everything that `--set` can change."""

from typing import Generic, Literal, TypeVar

from pydantic import NonNegativeInt, field_validator

from bench.config import Config, Preset
from bench.oracles.config import OracleConfig
from bench.priors.config import EMBEDDING_PRESETS, MASK_PRESETS, EmbeddingConfig, MaskConfig
from bench.splat.config import FIT_PRESETS, FitConfig

MethodConfig = TypeVar("MethodConfig", bound=Config)
DataConfig = TypeVar("DataConfig", bound=Config)


class Settings(Config, Generic[MethodConfig, DataConfig]):
    hold_out_every: NonNegativeInt = 8
    """Withhold every n-th view, from the first, from geometry, priors and the method; 0 withholds none."""
    priors: Literal["sam", "langsplat", "oracle"] = "sam"
    """`langsplat` reads each scene's language_features/. `oracle` uses the truth, and flags the run."""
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


def preset_settings(preset: Preset, method: Config, data: Config) -> Settings:
    return Settings[type(method), type(data)](  # type: ignore[misc, operator]
        data=data,
        geometry=FIT_PRESETS[preset],
        masks=MASK_PRESETS[preset],
        embeddings=EMBEDDING_PRESETS[preset],
        method=method,
    )
