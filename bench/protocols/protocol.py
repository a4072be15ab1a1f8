"""The shape of a scoring protocol."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

from bench.protocols.files.folder import Predictions

if TYPE_CHECKING:
    from bench.protocols.subject import Subject


Metrics = dict[str, float]


@dataclass(frozen=True)
class Score:
    """Of one scene or of many. It is all plain JSON."""

    metrics: Metrics
    groups: dict[str, Metrics] = field(default_factory=dict)
    """The same over parts of the truth, such as whole queries and part queries."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    """One for each query or class."""
    counts: dict[str, int] = field(default_factory=dict)
    """What was wrong with the predictions, short of an error, such as how many masks were missing."""
    tally: Any = None
    """What a protocol that pools its scenes needs of this one. Records leave it out."""


@dataclass(frozen=True)
class Protocol[Truth, Prediction](ABC):
    """What is asked, against which truth, and averaged how. Scenes are scored one at a time."""

    name: str
    version: int
    """Raised whenever the same predictions, or the same model, would score differently."""
    summary: str
    needs: type
    """The query that a model must answer, from `bench.methods.method`."""
    offered_by: type
    """The truth that a dataset must have, from `bench.datasets.dataset`, or the one dataset that the rule is for."""

    is_oracle: ClassVar[bool] = False
    """Whether `predict` chooses with the truth in hand, which flags the record."""

    @property
    def reads_gaussians(self) -> bool:
        """Whether it looks at the scene's Gaussians, of which a trained method's answers say nothing."""
        return True

    @abstractmethod
    def truth(self, dataset: Any, scene: str) -> Truth | None:
        """None if the scene has no labels."""

    def blank(self, dataset: Any, scene: str) -> Truth | None:
        """For a test scan, whose labels are secret: what stands in for the truth everywhere but in `score`."""
        return None

    @abstractmethod
    def texts(self, truth: Truth) -> Sequence[str]:
        """Every text that `predict` embeds."""

    @abstractmethod
    def predict(self, subject: Subject, truth: Truth) -> Prediction:
        """Question the model. It is told what to look for, never where that is."""

    @abstractmethod
    def score(self, truth: Truth, prediction: Prediction) -> Score: ...

    @abstractmethod
    def write(self, folder: Path, scene: str, truth: Truth, prediction: Prediction) -> None:
        """Add one scene's predictions to a folder of them."""

    @abstractmethod
    def read(self, predictions: Predictions, scene: str, truth: Truth) -> Prediction:
        """What `write` wrote, or another program's equivalent. Raises InputError if it does not fit the truth."""

    @abstractmethod
    def draw(self, folder: Path, subject: Subject, truth: Truth, prediction: Prediction) -> None:
        """Pictures of truth against prediction."""

    def overall(self, scenes: Sequence[Score]) -> Score:
        """Unless a protocol pools its scenes, their plain mean."""
        names = dict.fromkeys(name for scene in scenes for name in scene.groups)
        groups = {
            name: mean_metrics([scene.groups[name] for scene in scenes if name in scene.groups]) for name in names
        }
        return Score(mean_metrics([scene.metrics for scene in scenes]), groups)


def mean_metrics(parts: Sequence[Mapping[str, float]]) -> Metrics:
    """Of the metrics that every part has."""
    return {key: fmean(part[key] for part in parts) for key in parts[0] if all(key in part for part in parts)}
