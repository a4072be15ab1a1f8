"""What carries out a plan's stages, whole in one process or piece by piece in many."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, Protocol

from bench.runs.plan import Plan
from bench.runs.record import SceneDetails
from bench.runs.stages import Outcome
from bench.store.cache import Cache, Entry
from bench.store.cost import Cost

if TYPE_CHECKING:
    import torch

TRAINING = "training"
"""Stands where a scene's name would, for the work on the train split."""

_OPEN_VOCABULARY = "bench.runs.open_vocabulary:OpenVocabularyRunner"
_SUPERVISED = "bench.runs.supervised:SupervisedRunner"


@dataclass(frozen=True)
class Need:
    """A stage of one scene that comes before the method, and that other runs may share. Equal needs are one work."""

    stage: Literal["priors", "geometry"]
    scene: str
    data: str
    """A hash of the dataset's name, folder and settings."""
    settings: str
    """A hash of the stage's own."""
    is_for_training: bool = False

    @property
    def needed_by(self) -> str:
        return TRAINING if self.is_for_training else self.scene


@dataclass(frozen=True)
class Training:
    weights: Entry
    details: SceneDetails
    models: dict[str, str]


class Runner(Protocol):
    """Making one reads nothing, so that a job pays only for its own scene."""

    def check(self) -> dict[str, str]:
        """Check every scene's inputs and find the models, with no long work. Returns the models' fingerprints."""

    def needs(self) -> list[Need]: ...

    def prepare(self, need: Need) -> dict[str, Cost]:
        """Put it in the cache ahead of `run`, which would otherwise do so."""

    def run(self, name: str, folder: Path, pictures: bool) -> Outcome: ...

    def train(self, folder: Path) -> Training:
        """Only a trained method's has this and `adopt`. One of them must come before `run`."""

    def adopt(self, weights: Entry) -> None:
        """Use what another process has trained."""


def make_runner(plan: Plan, names: Sequence[str], cache: Cache, device: torch.device, kind: str) -> Runner:
    """`kind` is that of the device in the cache's keys. It differs from `device` only to read a GPU's work."""
    return resolve_name(_SUPERVISED if plan.entry.is_trained else _OPEN_VOCABULARY)(plan, names, cache, device, kind)
