"""LEGaussians's settings."""

from bench.config import Config, Preset


class LEGaussiansConfig(Config):
    pass


PRESETS: dict[Preset, LEGaussiansConfig] = {"default": LEGaussiansConfig(), "paper": LEGaussiansConfig()}
