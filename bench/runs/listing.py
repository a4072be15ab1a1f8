"""What can be run, and what can be set."""

from collections.abc import Iterator
from typing import Any

from bench.config import PRESETS, Config
from bench.errors import look_up
from bench.runs.catalog import DATASETS, METHODS
from bench.runs.plugins import installed
from bench.runs.protocols import RUN_PROTOCOLS


def available() -> dict[str, dict[str, str]]:
    """The names of the methods, datasets and protocols, each with a line on what it is."""
    plugins = {name: f"Plug-in: {point.value}" for name, point in installed().items() if name not in METHODS}
    return {
        "methods": {name: entry.summary for name, entry in METHODS.items()} | plugins,
        "datasets": {name: entry.summary for name, entry in DATASETS.items()},
        "protocols": {name: protocol.summary for name, protocol in RUN_PROTOCOLS.items()},
    }


def settings_of(method: str, dataset: str) -> dict[str, dict[str, Any]]:
    """Each key of `--set`, with its value under each preset and its help."""
    from bench.runs.lookup import find_method
    from bench.runs.settings import preset_settings

    entries = find_method(method, {}), look_up("dataset", dataset, DATASETS)
    presets = {preset: preset_settings(preset, *entries) for preset in PRESETS}
    values = {preset: settings.flattened() for preset, settings in presets.items()}
    helps = zip(values["default"], _helps(presets["default"]), strict=True)
    return {key: {preset: values[preset][key] for preset in PRESETS} | {"help": text} for key, text in helps}


def _helps(config: Config) -> Iterator[str]:
    for name, value in config:
        yield from _helps(value) if isinstance(value, Config) else [type(config).model_fields[name].description or ""]
