"""Ages and sizes as people type them. A unit is required, since a guess at it could empty a cache."""

import re
from collections.abc import Mapping
from datetime import timedelta

from bench.errors import InputError

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def as_seconds(age: timedelta | str) -> float:
    text = f"{age.total_seconds():f}s" if isinstance(age, timedelta) else age
    return _amount(text, _SECONDS, f"'{age}' is not an age. Write it as 90min, 12h, 30d or 2w.")


def as_bytes(size: int | str) -> float:
    text = size if isinstance(size, str) else f"{size}B"
    return _amount(text, _BYTES, f"'{size}' is not a size. Write it as 500MB, 20GB or 1.5TiB.")


def _amount(text: str, units: Mapping[str, int], complaint: str) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([a-z]*)", str(text).strip().lower())
    if not match or (match[2] not in units and match[0] != "0"):
        raise InputError(complaint)
    return float(match[1]) * units.get(match[2], 0)
