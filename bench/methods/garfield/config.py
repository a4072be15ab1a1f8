"""Garfield's settings."""

from bench.config import Config, Preset


class GarfieldConfig(Config):
    pass


PRESETS: dict[Preset, GarfieldConfig] = {"default": GarfieldConfig(), "paper": GarfieldConfig()}
