"""A run as it was asked for: plain data, from which any process can make the same plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.runs.plan import Plan, make_plan


@dataclass(frozen=True)
class Request:
    method: str
    dataset: str
    data: Path | None
    protocol: str | None
    preset: str
    scale: str
    settings: Mapping[str, Any]
    seed: int
    scenes: Sequence[str] | str
    pictures: bool

    def plan(self) -> Plan:
        names = self.method, self.dataset, self.data, self.protocol, self.preset, self.scale
        return make_plan(*names, self.settings, self.seed)
