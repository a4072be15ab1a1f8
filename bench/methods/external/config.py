"""Settings of an external method."""

import shlex
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from bench.config import Config, Preset


class ExternalConfig(Config):
    command: str = ""
    """Split as a shell would, but run without one. The folder of files replaces {folder}, or else comes last."""
    name: str = Field("external", pattern=r"\S", max_length=60)
    """What tables call the method."""
    input: Literal["gaussians", "points", "points-and-images"] = "gaussians"
    """`gaussians` is the scene of an open-vocabulary method. The others are a scan, as a trained method gets it."""
    train: bool = False
    """On points: run the command once before, on the labelled train split."""
    max_views: NonNegativeInt = 0
    """At most so many images, evenly spaced, are written for the command; 0 writes all."""
    timeout: PositiveFloat = 3600.0
    """Seconds for each scene."""
    train_timeout: PositiveFloat = 7 * 24 * 3600.0
    """Seconds for training."""
    watch: tuple[str, ...] = ()
    """Further files or folders that the command reads, so that a change to one retires its cached results."""

    @field_validator("command")
    @classmethod
    def _can_be_split(cls, command: str) -> str:
        shlex.split(command)
        return command

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command)


PRESETS: dict[Preset, ExternalConfig] = {"default": ExternalConfig(), "paper": ExternalConfig()}
