"""IoU and accuracy of per-point classes. Each scene gives `ClassCounts`, which add up over a split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from jaxtyping import Bool, Float, Int

AbsentRule = Literal["zero", "skip-unseen", "skip-untrue"]
"""What becomes of a class with no true point.

- zero: it scores 0 and stays in the mean (Pointcept).
- skip-unseen: it is left out unless it was predicted, when its IoU is 0 (ScanNet, ScanNet++).
- skip-untrue: it is always left out (OpenGaussian, which applies this to each scene alone).
"""


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The diagonal and the margins of a confusion matrix, which are all that IoU and accuracy need."""

    correct: Int[np.ndarray, "classes"]
    true: Int[np.ndarray, "classes"]
    predicted: Int[np.ndarray, "classes"]

    def __add__(self, other: ClassCounts) -> ClassCounts:
        return ClassCounts(self.correct + other.correct, self.true + other.true, self.predicted + other.predicted)

    def to_json(self) -> dict[str, list[int]]:
        return {name: counts.tolist() for name, counts in vars(self).items()}

    @classmethod
    def from_json(cls, tally: Mapping[str, Sequence[int]]) -> Self:
        return cls(**{name: np.array(counts, np.int64) for name, counts in tally.items()})


@dataclass(frozen=True, eq=False)
class SemanticScores:
    """NaN marks a class that the means leave out."""

    iou: Float[np.ndarray, "classes"]
    accuracy: Float[np.ndarray, "classes"]
    overall_accuracy: float

    @property
    def miou(self) -> float:
        return mean_of_scored(self.iou)

    @property
    def macc(self) -> float:
        return mean_of_scored(self.accuracy)


def count_classes(truth: Int[np.ndarray, "points"], predicted: Int[np.ndarray, "points"], classes: int) -> ClassCounts:
    """Points with negative truth are ignored. A prediction off the list is a miss, and no class's false positive."""
    if truth.shape != predicted.shape:
        raise ValueError(f"predictions of shape {predicted.shape} for truth of shape {truth.shape}")
    labelled = truth >= 0
    truth, predicted = truth[labelled], predicted[labelled]
    return ClassCounts(
        correct=np.bincount(truth[truth == predicted], minlength=classes),
        true=np.bincount(truth, minlength=classes),
        predicted=np.bincount(predicted[(predicted >= 0) & (predicted < classes)], minlength=classes),
    )


def count_top_k(
    truth: Int[np.ndarray, "points labels"],
    ranked: Int[np.ndarray, "points guesses"],
    classes: int,
    k: int,
    masked: Int[np.ndarray, "masked"] | None = None,
) -> ClassCounts:
    """ScanNet++'s rule, where a point has several true classes, padded with negative numbers.

    The first of a point's `k` best guesses that is among its true classes is correct for that class. If none is,
    the point counts as its first true class taken for its first guess. The points listed in `masked` are left out.
    """
    guesses = ranked[:, :k]
    hits = (guesses[:, :, None] == truth[:, None, :]).any(axis=2) & (guesses >= 0)
    chosen = guesses[np.arange(len(guesses)), hits.argmax(axis=1)]
    target = np.where(hits.any(axis=1), chosen, truth[:, 0]).astype(np.int64)
    if masked is not None:
        target[masked] = -1
    return count_classes(target, chosen, classes)


def restricted(labels: Int[np.ndarray, "points"], kept: Sequence[int]) -> Int[np.ndarray, "points"]:
    """Each label's position in `kept`, or -1. It turns a benchmark's ids into indices, and picks subsets of classes."""
    order = np.argsort(kept)
    nearest = order[np.searchsorted(kept, labels, sorter=order).clip(max=len(kept) - 1)]
    return np.where(np.asarray(kept)[nearest] == labels, nearest, -1)


def semantic_scores(counts: ClassCounts, absent: AbsentRule) -> SemanticScores:
    union = counts.true + counts.predicted - counts.correct
    is_true = counts.true > 0
    has_iou = {"zero": np.ones_like(is_true), "skip-unseen": union > 0, "skip-untrue": is_true}[absent]
    return SemanticScores(
        iou=_share(counts.correct, union, has_iou),
        accuracy=_share(counts.correct, counts.true, is_true | (absent == "zero")),
        overall_accuracy=float(counts.correct.sum() / counts.true.sum()) if is_true.any() else np.nan,
    )


def mean_of_scored(values: Float[np.ndarray, "..."]) -> float:
    """The mean of all but NaNs; NaN, with no warning, if nothing is left."""
    scored = values[~np.isnan(values)]
    return float(scored.mean()) if scored.size else np.nan


def _share(
    part: Int[np.ndarray, "classes"], whole: Int[np.ndarray, "classes"], scored: Bool[np.ndarray, "classes"]
) -> Float[np.ndarray, "classes"]:
    return np.where(scored, part / np.maximum(whole, 1), np.nan)
