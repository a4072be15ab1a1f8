"""What the protocols on points have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from bench.datasets.dataset import HasPointTruth, HasTestSplit, PointTruth
from bench.metrics.semantic import mean_of_scored
from bench.protocols.protocol import Metrics, Protocol

PerClass = Mapping[str, Float[np.ndarray, "classes"]]
"""Each metric's value for each class; NaN where the class is left out."""

_TEXTS = {"otherfurniture": "other furniture"}


@dataclass(frozen=True)
class PointProtocol[Prediction](Protocol[PointTruth, Prediction]):
    @property
    def reads_gaussians(self) -> bool:
        return False

    def truth(self, dataset: HasPointTruth, scene: str) -> PointTruth | None:
        if _hides_labels(dataset):
            return None
        truth = dataset.point_truth(scene)
        self.check(scene, truth)
        return truth

    def blank(self, dataset: Any, scene: str) -> PointTruth | None:
        return dataset.blank_truth(scene) if _hides_labels(dataset) else None

    def check(self, scene: str, truth: PointTruth) -> None:
        """Raise InputError if this truth cannot give the protocol's score."""

    def asked(self, truth: PointTruth) -> Sequence[int]:
        """The classes that the model chooses among, and that are scored."""
        return range(len(truth.class_names))

    def texts(self, truth: PointTruth) -> Sequence[str]:
        return [_TEXTS.get(name, name) for name in self.names(truth)]

    def names(self, truth: PointTruth) -> list[str]:
        return [truth.class_names[index] for index in self.asked(truth)]

    def legend(self, truth: PointTruth) -> dict[str, Any]:
        """What `overall` must know of the classes, which it sees only through a scene's tally."""
        position = {index: place for place, index in enumerate(self.asked(truth))}
        groups = {name: [position[i] for i in members if i in position] for name, members in truth.groups.items()}
        return {"names": self.names(truth), "groups": groups}


def class_means(values: PerClass, among: Sequence[int] | slice = slice(None)) -> Metrics:
    """A metric for which no class is scored is left out."""
    means = {key: mean_of_scored(column[among]) for key, column in values.items()}
    return {key: mean for key, mean in means.items() if not np.isnan(mean)}


def group_means(values: PerClass, groups: Mapping[str, Sequence[int]]) -> dict[str, Metrics]:
    return {name: means for name, members in groups.items() if (means := class_means(values, members))}


def class_rows(values: PerClass, names: Sequence[str]) -> list[dict[str, Any]]:
    """A class's figure drops the m of the mean: iou, acc, ap. None marks one that the mean leaves out."""
    columns = {key.removeprefix("m"): column.tolist() for key, column in values.items()}
    return [
        {"class": name} | {key: None if np.isnan(column[index]) else column[index] for key, column in columns.items()}
        for index, name in enumerate(names)
    ]


def _hides_labels(dataset: object) -> bool:
    return isinstance(dataset, HasTestSplit) and dataset.hides_labels
