"""Every method on a small generated scene, on a device and on the CPU."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench.runs.catalog import METHODS
from bench.runs.record import Record
from bench.runs.run import run
from bench.store.cache import scratch_folder
from bench.store.cost import Cost

_FITTED = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 300}
_TRAINED = {"data.size": "tiny", "method.cell": 0.14, "method.training.epochs": 10, "method.training.max_points": 2000}
_MOST_STEPS = 100
_TOLERANCE = 0.15
"""Another device acts like another seed, and on so small a scene one query is worth several points of mIoU."""


@dataclass(frozen=True)
class Trial:
    method: str
    cpu_miou: float | None
    device_miou: float | None
    stages: dict[str, Cost]
    """On the device."""
    errors: list[str]

    @property
    def passed(self) -> bool:
        if self.cpu_miou is None or self.device_miou is None:
            return False
        return abs(self.device_miou - self.cpu_miou) <= _TOLERANCE


def method_trials(device: str) -> Iterator[Trial]:
    """Both sides use the Gaussians that the device fitted, so that they differ in the method alone."""
    with scratch_folder() as folder:
        for name in (name for name in METHODS if name != "external"):
            options: dict[str, Any] = {"settings": _settings(name), "out": folder}
            there, here = (run(name, "synthetic", device=side, pictures=False, **options) for side in (device, "cpu"))
            errors = [*there.failed.values(), *here.failed.values()]
            yield Trial(name, _miou(here), _miou(there), there.stages, errors)


def _settings(method: str) -> dict[str, Any]:
    entry = METHODS[method]
    if entry.is_trained:
        return _TRAINED
    own = entry.config("default").flattened()
    changes = {key: min(value, _MOST_STEPS) for key, value in own.items() if key.endswith("steps")}
    changes |= {"dino.weight": 0} if "dino.weight" in own else {}  # DINO would be downloaded.
    return _FITTED | {f"method.{key}": value for key, value in changes.items()}


def _miou(record: Record) -> float | None:
    return record.metrics.get("miou")
