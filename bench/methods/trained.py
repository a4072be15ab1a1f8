"""Methods that learn from labelled scans once, and then segment others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from jaxtyping import Float, Int

from bench.methods.method import Model
from bench.scene.points import PointCloud
from bench.scene.view import View

if TYPE_CHECKING:
    import torch

    from bench.splat.config import ScanFitConfig
    from bench.splat.scan_fit import FittedScan
    from bench.store.cache import Arrays

TaskKind = Literal["semantic", "instance"]
Facts = Mapping[str, float | str]
"""What a record should say besides the settings."""


@dataclass(frozen=True)
class Task:
    kind: TaskKind
    class_names: tuple[str, ...]
    stuff: tuple[int, ...] = ()
    """The classes that have no instances."""


@dataclass(frozen=True, eq=False)
class Scan:
    """All that a method sees of a scored scan: no truth, and no name."""

    points: PointCloud
    """In metres, with z up."""
    normals: Float[np.ndarray, "points 3"]
    gaussians: FittedScan | None = None
    """Fitted as the method's `geometry` says, if it has one."""
    views: tuple[View, ...] = ()
    """Posed images, only for a method whose `reads_views` is true."""


@dataclass(frozen=True, eq=False)
class LabelledScan:
    name: str
    """For messages."""
    scan: Scan
    classes: Int[np.ndarray, "points"]
    """Indices into the task's class names; -1 is unlabelled."""
    instances: Int[np.ndarray, "points"] | None = None


LabelledScans = Sequence[Callable[[], LabelledScan]]
"""Each is read when it is called, so that one is in memory at a time. A method need not call them all."""


class ScanModel(Model, Protocol):
    """Answers for the scan's own points, not for Gaussians. It knows classes by their text, and reads no embedding."""

    @property
    def facts(self) -> Facts: ...


class Trained(Model, Protocol):
    @property
    def facts(self) -> Facts: ...

    def fit(self, scan: Scan) -> ScanModel: ...


class TrainedMethod(Protocol):
    """Built from its typed config alone."""

    version: int
    """Raised whenever training, `fit` or a query would give something else, which retires cached results."""

    @property
    def geometry(self) -> ScanFitConfig | None:
        """How every scan's Gaussians must be fitted; None if the method reads only points."""

    @property
    def checkpoint(self) -> Path | None:
        """A file of weights that `train` reads in place of any scan."""

    @property
    def training_key(self) -> str:
        """A hash of the version and of the settings that shape the weights, without those of evaluation."""

    def model_type(self, kind: TaskKind) -> type:
        """Tells which queries can be asked, before any work starts."""

    def scans_used(self, count: int) -> Sequence[int]:
        """Which of so many scans `train` will read, so that no other needs fitting."""

    def train(self, scans: LabelledScans, task: Task, seed: int, device: torch.device, workspace: Path) -> Trained:
        """`workspace` holds logs and checkpoints. Called again with the same arguments, it carries on from there."""

    def load_trained(self, arrays: Arrays, task: Task, device: torch.device) -> Trained: ...

    def load(self, arrays: Arrays, task: Task) -> ScanModel: ...


def reads_views(method: TrainedMethod) -> bool:
    """Whether it asks for each scan's images, by an attribute of this name."""
    return getattr(method, "reads_views", False)
