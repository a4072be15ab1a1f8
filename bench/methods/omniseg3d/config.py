"""OmniSeg3D's settings."""

from bench.config import Config, Preset


class OmniSeg3DConfig(Config):
    pass


PRESETS: dict[Preset, OmniSeg3DConfig] = {"default": OmniSeg3DConfig(), "paper": OmniSeg3DConfig()}
