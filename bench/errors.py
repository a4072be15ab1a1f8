"""The one error that users are meant to read."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(Exception):
    """Bad input. The message names the file or option, the cause and the fix; the command exits with status 2."""


def install_command(extra: str) -> str:
    """It names the extra's own packages, so that it works without a checkout and never asks PyPI for our name."""
    from importlib.metadata import requires

    marked = (requirement.partition(";") for requirement in requires("splatbench") or ())
    return "pip install " + " ".join(f'"{name.strip()}"' for name, _, marker in marked if extra in marker)


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"This needs {module}, which is not installed. Run: {install_command(extra)}")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest known one."""
    names = list(known)
    in_a_section = [known for known in names if known.endswith(f".{name}")]
    nearest = in_a_section or get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {abridged(names, 20)}.")


def look_up[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown_name(kind, name, table)
    return table[name]


def abridged(items: Iterable[object], limit: int = 5) -> str:
    """A comma-separated list that stays readable however long it is."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
