"""Semantic segmentation of points, with counts pooled over the split as Pointcept and the official scorers do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from jaxtyping import Float

from bench.datasets.dataset import HasPointTruth, PointTruth
from bench.datasets.s3dis.dataset import S3dis
from bench.datasets.scannet.dataset import ScanNet, ScanNet200
from bench.datasets.scannetpp.dataset import ScanNetPP
from bench.errors import InputError
from bench.methods.answers import checked_indices
from bench.methods.method import LabelsPoints, RanksPoints
from bench.metrics.semantic import AbsentRule, ClassCounts, count_classes, count_top_k, restricted, semantic_scores
from bench.pictures.points import save_labelled_points
from bench.protocols.files.folder import Predictions
from bench.protocols.files.labels import Ranked, read_labels, write_labels
from bench.protocols.files.numbers import no_class
from bench.protocols.protocol import Metrics, Score
from bench.protocols.scans import PerClass, PointProtocol, class_means, class_rows, group_means

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

Counts = dict[str, ClassCounts]
"""By the suffix of the metrics that they give, which is empty for the first guess."""


@dataclass(frozen=True, eq=False)
class PointLabels:
    ranked: Ranked
    opacity_logits: Float[np.ndarray, "points"] | None = None
    """Only for a protocol that filters by them."""


@dataclass(frozen=True)
class PointLabelling(PointProtocol[PointLabels]):
    """Asks for a class for each point. Subclasses say how that is scored."""

    takes_guesses: ClassVar[bool] = False

    def predict(self, subject: Subject, truth: PointTruth) -> PointLabels:
        model, queries = subject.model, [subject.query(text) for text in self.texts(truth)]
        if self.takes_guesses and isinstance(model, RanksPoints):
            chosen = checked_indices(model.rank_points(queries), "Guesses", len(queries), subject.size, None)
        else:
            labels = model.label_points(queries, subject.scale)
            chosen = checked_indices(labels, "Labels", len(queries), subject.size)[:, None]
        classes = np.array([*self.asked(truth), no_class(truth)])
        return PointLabels(classes[chosen[subject.answer_rows(len(truth.classes))]])

    def write(self, folder: Path, scene: str, truth: PointTruth, prediction: PointLabels) -> None:
        write_labels(folder, scene, truth, prediction.ranked)

    def read(self, predictions: Predictions, scene: str, truth: PointTruth) -> PointLabels:
        texts = dict(zip(self.asked(truth), self.texts(truth), strict=True))
        return PointLabels(read_labels(predictions, scene, truth, texts))

    def draw(self, folder: Path, subject: Subject, truth: PointTruth, prediction: PointLabels) -> None:
        labels = {"truth": truth.classes, "prediction": prediction.ranked[:, 0]}
        asked = {title: restricted(classes, self.asked(truth)) for title, classes in labels.items()}
        views = list(subject.views.values())
        save_labelled_points(folder / "points.jpg", subject.positions(), asked, views, self.names(truth))


@dataclass(frozen=True)
class PooledClasses(PointLabelling):
    absent: AbsentRule = "skip-unseen"

    def score(self, truth: PointTruth, prediction: PointLabels) -> Score:
        counts = self.count(truth, prediction.ranked)
        tally = self.legend(truth) | {"counts": {suffix: part.to_json() for suffix, part in counts.items()}}
        # No scene has every class, so its own figure leaves the others out, whatever the rule for the split.
        return Score(_metrics(counts, "skip-unseen"), counts=unclassified(prediction), tally=tally)

    def count(self, truth: PointTruth, ranked: Ranked) -> Counts:
        return {"": count_classes(truth.classes, ranked[:, 0], len(truth.class_names))}

    def overall(self, scenes: Sequence[Score]) -> Score:
        first = scenes[0].tally
        counts = {
            suffix: reduce(add, (ClassCounts.from_json(scene.tally["counts"][suffix]) for scene in scenes))
            for suffix in first["counts"]
        }
        values = _per_class(counts, self.absent)
        groups, rows = group_means(values, first["groups"]), class_rows(values, first["names"])
        return Score(_metrics(counts, self.absent), groups, rows)


@dataclass(frozen=True)
class ScanNetPPClasses(PooledClasses):
    takes_guesses = True

    def check(self, scene: str, truth: PointTruth) -> None:
        require_masked_vertices(self.name, scene, truth)

    def count(self, truth: PointTruth, ranked: Ranked) -> Counts:
        assert truth.all_classes is not None
        return {
            suffix: count_top_k(truth.all_classes, ranked, len(truth.class_names), k, truth.masked)
            for suffix, k in (("", 1), ("_top3", 3))
        }


@dataclass(frozen=True)
class AreaFive(PooledClasses):
    def check(self, scene: str, truth: PointTruth) -> None:
        if not scene.startswith("Area_5-"):
            raise InputError(f"'{self.name}' scores Area 5, and {scene} is not in it. Use the protocol 'pointcept'.")


def require_masked_vertices(protocol: str, scene: str, truth: PointTruth) -> None:
    if truth.masked is None:
        raise InputError(
            f"'{protocol}' leaves out the vertices in scans/mesh_aligned_0.05_mask.txt, which {scene} lacks. "
            "Use ScanNet++ as it is released, or score Pointcept's folders with the protocol 'pointcept'."
        )


def unclassified(prediction: PointLabels) -> dict[str, int]:
    """Many of these betray class indices in a file that should hold ids."""
    return {"unclassified_points": int(np.count_nonzero(prediction.ranked[:, 0] < 0))}


def _per_class(counts: Counts, absent: AbsentRule) -> PerClass:
    scores = {suffix: semantic_scores(part, absent) for suffix, part in counts.items()}
    return {f"miou{suffix}": part.iou for suffix, part in scores.items()} | {"macc": scores[""].accuracy}


def _metrics(counts: Counts, absent: AbsentRule) -> Metrics:
    if not counts[""].true.any():
        return {}
    return class_means(_per_class(counts, absent)) | {"oa": semantic_scores(counts[""], absent).overall_accuracy}


SEMANTIC = (
    PooledClasses(
        name="pointcept",
        version=1,
        summary="Point classes pooled over the split; an absent class scores 0 (Pointcept, GCept)",
        needs=LabelsPoints,
        offered_by=HasPointTruth,
        absent="zero",
    ),
    AreaFive(
        name="s3dis-area5",
        version=1,
        summary="Pointcept's rule on the rooms of S3DIS's Area 5, and on no others",
        needs=LabelsPoints,
        offered_by=S3dis,
        absent="zero",
    ),
    PooledClasses(
        name="scannet-official",
        version=1,
        summary="ScanNet's 20 classes pooled over the split; a class neither true nor predicted is left out",
        needs=LabelsPoints,
        offered_by=ScanNet,
    ),
    PooledClasses(
        name="scannet200-official",
        version=1,
        summary="The same rule on ScanNet200, with its head, common and tail classes",
        needs=LabelsPoints,
        offered_by=ScanNet200,
    ),
    ScanNetPPClasses(
        name="scannetpp-official",
        version=1,
        summary="ScanNet++'s top 1 and top 3: any true class of a vertex may match; masked vertices are left out",
        needs=LabelsPoints,
        offered_by=ScanNetPP,
    ),
)
