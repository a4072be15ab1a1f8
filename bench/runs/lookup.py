"""Finding a method by what follows `--method`: one of ours, a plug-in, or a command."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from bench.config import Config
from bench.errors import InputError, look_up
from bench.methods.external.config import ExternalConfig
from bench.runs import plugins
from bench.runs.catalog import METHODS, MethodEntry
from bench.runs.code_files import files_digest, module_files, named_files, reachable
from bench.runs.trust import is_plugin_file
from bench.store.digest import digest
from bench.store.files import user_path


def find_method(method: str, changes: Mapping[str, Any]) -> MethodEntry:
    """It imports a plug-in, so `method` must come from the user, and never from a record."""
    if method == "external" and changes.get("method.input", "gaussians") != "gaussians":
        return replace(METHODS[method], factory="bench.methods.external.on_points:ExternalOnPoints", is_trained=True)
    if method in METHODS:
        return METHODS[method]
    if is_plugin_file(method):
        return plugins.from_file(method)
    points = plugins.installed()
    look_up("method", method, {**METHODS, **points})
    return plugins.from_entry_point(points[method])


def recorded_name(method: str, config: Config) -> str:
    """A plug-in's file is named without its folder, which tells nothing to a table's reader."""
    return config.name if isinstance(config, ExternalConfig) else Path(method).name


def source_of(entry: MethodEntry, config: Config) -> str:
    """The hash of an outside method's code and of the files that its settings name. Empty for one of ours."""
    here = [Path.cwd()]
    if isinstance(config, ExternalConfig):
        return files_digest(reachable(_command_files(config, here), here))
    if not entry.source:
        return ""
    values = (value if isinstance(value, tuple) else (value,) for value in config.flattened().values())
    named = [file for items in values for item in items for file in named_files(str(item), here)]
    return digest(entry.source, files_digest(reachable(named, here)))


def _command_files(config: ExternalConfig, here: list[Path]) -> list[Path]:
    if not config.argv:
        raise InputError("'external' needs a command. Give it as --set 'method.command=python my_method.py'.")
    if config.train and config.input == "gaussians":
        raise InputError("method.train is for a method on a scan's points. Add --set method.input=points.")
    name = config.argv[0]
    if not (program := shutil.which(user_path(name) if name.startswith("~") else name)):
        raise InputError(f"The program '{name}' in method.command was not found, or cannot be run. Give its path.")
    files = [Path(program), *(file for word in config.argv for file in named_files(word, here))]
    words = config.command.replace("'", " ").replace('"', " ").split()
    files += [file for flag, word in pairwise(words) if flag == "-m" for file in module_files(word, here)]
    for path in map(user_path, filter(None, config.watch)):
        if not path.exists():
            raise InputError(f"{path}, in method.watch, does not exist. Check its path.")
        inside = (file for file in sorted(path.rglob("*")) if not {"__pycache__", ".git"} & set(file.parts))
        files += [file for file in (path, *inside) if file.is_file()]
    return files
