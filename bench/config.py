"""Typed settings, and changes to them by dotted key."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from bench.errors import InputError, unknown_name

Scale = Literal["whole", "part", "subpart"]
SCALES: tuple[Scale, ...] = get_args(Scale)
Preset = Literal["default", "paper"]
PRESETS: tuple[Preset, ...] = get_args(Preset)
_DEVICES = ("auto", "cpu", "cuda")


def require_device_name(name: str) -> None:
    if name not in _DEVICES:
        raise unknown_name("device", name, _DEVICES)


def as_typed(value: object) -> str:
    """A setting's value, as it would follow `--set KEY=`."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


class Config(BaseModel):
    """Immutable settings that refuse unknown keys. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def flattened(self) -> dict[str, Any]:
        """Every setting under its dotted key."""
        flat: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Config):
                flat |= {f"{name}.{key}": leaf for key, leaf in value.flattened().items()}
            else:
                flat[name] = value
        return flat

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes`, whose values may be text as typed after `--set KEY=`."""
        current = self.flattened()
        tree = self.model_dump(serialize_as_any=True)
        for key, value in changes.items():
            if key not in current:
                raise unknown_name("setting", key, current)
            *sections, leaf = key.split(".")
            branch = tree
            for section in sections:
                branch = branch[section]
            is_typed_list = isinstance(value, str) and isinstance(current[key], tuple)
            branch[leaf] = [item.strip() for item in value.split(",")] if is_typed_list else value
        try:
            return self.model_validate(tree)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(part for part in problem["loc"] if isinstance(part, str))
            value = f"={changes[key]}" if key in changes else ""
            raise InputError(f"Bad setting {key}{value}: {problem['msg'].removeprefix('Value error, ')}.") from None
