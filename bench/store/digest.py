"""Content hashes, which key the cache and fingerprint data and models in records."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

_LENGTH = 32


def digest(*parts: object) -> str:
    """The hash of plain data, configs, dataclasses, bytes and arrays, nested at will."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()[:_LENGTH]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


@cache
def code_digest() -> str:
    """Of this package's source."""
    package = Path(__file__).parents[1]
    return digest({path.relative_to(package).as_posix(): file_digest(path) for path in package.rglob("*.py")})


def _plain(value: Any) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return [str(value.dtype), value.shape, value.tobytes()]
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", serialize_as_any=True)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"cannot hash a {type(value).__name__} by its content")
