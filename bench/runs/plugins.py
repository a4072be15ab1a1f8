"""Methods from outside the package, in a file or behind an entry point. Only the chosen one is imported."""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from importlib import invalidate_caches
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from importlib.util import cache_from_source, find_spec
from inspect import getattr_static
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from bench.config import PRESETS, Config
from bench.errors import InputError, abridged
from bench.runs.catalog import MethodEntry
from bench.runs.code_files import files_digest, reachable
from bench.store.digest import digest
from bench.store.files import user_path

GROUP = "splatbench.methods"

_MEMBERS = ("version", "model_type", "load")
_FITTED = ("scales", "fit")
_TRAINED = ("geometry", "checkpoint", "training_key", "scans_used", "train", "load_trained")

_plugin_files: set[Path] = set()
"""Of every plug-in that was loaded. Two of them may each have a module of one name."""


def installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=GROUP)}


def from_file(location: str) -> MethodEntry:
    """`location` is path/to/file.py:Class."""
    path, _, name = location.rpartition(":")
    if not path or not name.isidentifier():
        raise InputError(f"'{location}' names no class. Write it as --method path/to/file.py:Class.")
    file = user_path(path).resolve()
    if not file.is_file():
        raise InputError(f"The plug-in {user_path(path)} does not exist. Check its path.")
    files = reachable([file], [Path.cwd()])
    source = files_digest(files)
    return _entry(location, lambda: getattr(_run_file(file, tuple(files), source), name), digest(name, source))


def from_entry_point(point: EntryPoint) -> MethodEntry:
    top = point.module.partition(".")[0]
    spec = find_spec(top)
    if spec is None:
        raise InputError(f"The plug-in '{point.name}' needs the module {top}, which is not there. Install it again.")
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    own = [file for folder in folders for file in sorted(folder.rglob("*.py"))] or [Path(spec.origin or "")]
    files = reachable(own, [])
    source = digest(point.value, point.dist and point.dist.version, files_digest(files))
    return _entry(point.name, lambda: _import(f"{point.module}:{point.attr}", tuple(files), source), source)


def _entry(name: str, load: Callable[[], Any], source: str) -> MethodEntry:
    try:
        method = load()
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        is_theirs = place.filename != __file__ and not place.filename.startswith("<")
        where = f" ({place.filename}, line {place.lineno})" * is_theirs
        raise InputError(
            f"The plug-in '{name}' failed to load: {type(error).__name__}: {error}{where}. "
            "Mend it, or install what it needs."
        ) from error
    is_trained = hasattr(method, "train")
    presets = getattr(method, "presets", dict.fromkeys(PRESETS, Config()))
    if not (isinstance(presets, dict) and all(isinstance(presets.get(preset), Config) for preset in PRESETS)):
        raise InputError(f"The presets of '{name}' must map {' and '.join(PRESETS)} each to a bench.config.Config.")

    def build(config: Config) -> Any:
        built = method(config)
        members = (*_MEMBERS, *(_TRAINED if is_trained else _FITTED))
        if missing := [member for member in members if not hasattr(built, member)]:
            raise InputError(f"The plug-in '{name}' lacks {abridged(missing, 9)}. See docs/own-methods.md.")
        return built

    return MethodEntry(name, build, presets, getattr(method, "reimplementation", False), is_trained, source)


@lru_cache(maxsize=1)
def _run_file(file: Path, files: tuple[Path, ...], source: str) -> ModuleType:
    """As with a script, the modules beside it can be imported. Its own name cannot hide another module."""
    _forget(files)
    sys.path.insert(0, str(file.parent))
    loader = SourceFileLoader(f"splatbench_plugin_{source}", str(file))
    module = sys.modules[loader.name] = ModuleType(loader.name)
    module.__file__ = str(file)
    loader.exec_module(module)
    return module


@cache
def _import(location: str, files: tuple[Path, ...], source: str) -> Any:
    _forget(files)
    return resolve_name(location)


def _forget(files: tuple[Path, ...]) -> None:
    """Python would go on using what it compiled or imported before an edit, and the result would get the new key."""
    _plugin_files.update(file for file in files if file.suffix == ".py" and "site-packages" not in file.parts)
    for file in _plugin_files.intersection(files):
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()
    names = {file.name for file in _plugin_files}
    for name, module in list(sys.modules.items()):
        path = Path(getattr_static(module, "__file__", None) or "")
        is_ours = name == "__main__" or name.partition(".")[0] == "bench"
        if not is_ours and path.name in names and path.resolve() in _plugin_files:
            del sys.modules[name]
    invalidate_caches()
