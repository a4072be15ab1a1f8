"""A file may describe runs, but it runs code of its choosing only with the user's leave."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bench.errors import InputError

_LEAVE = "BENCH_TRUST_FILES"


def is_plugin_file(method: str) -> bool:
    return ":" in method or method.endswith(".py")


def code_named(method: str | None, settings: Mapping[str, Any]) -> Iterator[str]:
    """The plug-in's file and the command, if a run has them."""
    if method and is_plugin_file(method):
        yield method
    if "method.command" in settings:
        yield str(settings["method.command"])


def require_trust(file: Path | str, code: Iterable[str]) -> None:
    if (named := ", ".join(map(repr, dict.fromkeys(code)))) and os.environ.get(_LEAVE) != "1":
        raise InputError(
            f"{file} names code to run: {named}. If you wrote or have read that code, set {_LEAVE}=1 and try again."
        )
