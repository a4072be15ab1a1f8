"""LangSplat's settings."""

from bench.config import Config, Preset


class LangSplatConfig(Config):
    pass


PRESETS: dict[Preset, LangSplatConfig] = {"default": LangSplatConfig(), "paper": LangSplatConfig()}
