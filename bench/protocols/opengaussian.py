"""Open-vocabulary labelling of ScanNet's points, scored scene by scene on subsets of the classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.datasets.dataset import HasPointTruth, PointTruth
from bench.datasets.scannet.classes import NYU40_CLASSES
from bench.datasets.scannet.dataset import ScanNet
from bench.methods.method import LabelsPoints
from bench.metrics.semantic import count_classes, mean_of_scored, restricted, semantic_scores
from bench.protocols.files.folder import Predictions
from bench.protocols.files.opengaussian import read_opacity_logits, write_opacity_logits
from bench.protocols.protocol import Score, mean_metrics
from bench.protocols.scans import class_means, class_rows
from bench.protocols.semantic import PointLabelling, PointLabels, unclassified

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

_MIN_OPACITY_LOGIT = np.log(0.1 / 0.9)
_SUBSETS = {
    "19": (*range(1, 13), 14, 16, 24, 28, 33, 34, 36),
    "15": (*range(1, 11), 12, 14, 16, 33, 34),
    "10": (1, 2, *range(4, 11), 33),
    "15-treegs": (*range(1, 11), 12, 14, 33, 34, 36),
    "10-treegs": (1, 2, *range(4, 10), 33, 34),
}


@dataclass(frozen=True)
class SceneClasses(PointLabelling):
    """The mean over the classes that are true in a scene, then over scenes."""

    ids: tuple[int, ...] = ()
    """NYU40's."""
    filters_by_opacity: bool = False

    @property
    def reads_gaussians(self) -> bool:
        return self.filters_by_opacity

    def truth(self, dataset: HasPointTruth, scene: str) -> PointTruth | None:
        truth = super().truth(dataset, scene)
        return truth if truth and np.isin(truth.classes, self.asked(truth)).any() else None

    def asked(self, truth: PointTruth) -> Sequence[int]:
        return [list(NYU40_CLASSES).index(id_) for id_ in self.ids]

    def predict(self, subject: Subject, truth: PointTruth) -> PointLabels:
        logits = subject.gaussians.opacity_logits.cpu().numpy() if self.filters_by_opacity else None
        return replace(super().predict(subject, truth), opacity_logits=logits)

    def write(self, folder: Path, scene: str, truth: PointTruth, prediction: PointLabels) -> None:
        super().write(folder, scene, truth, prediction)
        if prediction.opacity_logits is not None:
            write_opacity_logits(folder, scene, prediction.opacity_logits)

    def read(self, predictions: Predictions, scene: str, truth: PointTruth) -> PointLabels:
        logits = read_opacity_logits(predictions, scene, len(truth.classes)) if self.filters_by_opacity else None
        return replace(super().read(predictions, scene, truth), opacity_logits=logits)

    def score(self, truth: PointTruth, prediction: PointLabels) -> Score:
        asked, counts = self.asked(truth), unclassified(prediction)
        true = restricted(truth.classes, asked)
        if prediction.opacity_logits is not None:
            faint = (prediction.opacity_logits < _MIN_OPACITY_LOGIT) & (true >= 0)
            true[faint], counts["faint_points"] = -1, int(np.count_nonzero(faint))
        predicted = restricted(prediction.ranked[:, 0], asked)
        scores = semantic_scores(count_classes(true, predicted, len(asked)), "skip-untrue")
        values = {"miou": scores.iou, "macc": scores.accuracy}
        # Gaussians that are all too faint to be scored must not take their scene out of the mean.
        metrics = class_means(values) or dict.fromkeys(values, 0.0)
        return Score(metrics, rows=class_rows(values, self.names(truth)), counts=counts)

    def overall(self, scenes: Sequence[Score]) -> Score:
        def over_scenes(key: str) -> np.ndarray:
            table = np.array([[row[key] for row in scene.rows] for scene in scenes], float)
            return np.array([mean_of_scored(column) for column in table.T])

        names = [row["class"] for row in scenes[0].rows]
        rows = class_rows({"miou": over_scenes("iou"), "macc": over_scenes("acc")}, names)
        return Score(mean_metrics([scene.metrics for scene in scenes]), rows=rows)


def _variants() -> Iterator[SceneClasses]:
    for filtered in (False, True):
        for subset, ids in _SUBSETS.items():
            source = "TreeGaussian's Table S2" if subset.endswith("treegs") else "OpenGaussian"
            points = "points of opacity 0.1 or more" if filtered else "every labelled point"
            yield SceneClasses(
                name=f"opengaussian-{subset}" + "-opacity" * filtered,
                version=1,
                summary=f"The {len(ids)} classes of {source}, on {points}; a mean of scenes",
                needs=LabelsPoints,
                offered_by=ScanNet,
                ids=ids,
                filters_by_opacity=filtered,
            )


OPENGAUSSIAN = tuple(_variants())
