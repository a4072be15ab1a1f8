"""Average precision of 3D instances, by ScanNet's rules, which ScanNet++ and Pointcept share.

`match_instances` reduces a scene to a small tally and `instance_scores` pools the tallies. Each predicted mask is
read once, as its overlaps with the true instances, and let go.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypedDict

import numpy as np
from jaxtyping import Float, Int

from bench.metrics.semantic import mean_of_scored

# Comparisons are strict, so the rounding errors of this very expression decide an IoU that lies on a threshold.
THRESHOLDS = np.append(np.arange(0.5, 0.95, 0.05), 0.25)
MIN_POINTS = 100


class PredictedInstance(NamedTuple):
    points: Int[np.ndarray, "members"]
    """Distinct indices of the points inside it."""
    label: int
    """Its class index."""
    score: float


class ClassMatches(TypedDict):
    """One class in one scene, as plain JSON."""

    label: int
    instances: int
    """True instances that are large enough to count."""
    hits: list[list[float]]
    """The scores of the true positives, at each of `THRESHOLDS`."""
    false_alarms: list[list[float]]


@dataclass(frozen=True, eq=False)
class InstanceScores:
    ap: Float[np.ndarray, "classes thresholds"]
    """At each of `THRESHOLDS`; NaN for a class without a true instance."""

    def per_class(self) -> dict[str, Float[np.ndarray, "classes"]]:
        return {"map": self.ap[:, :-1].mean(axis=1), "ap50": self.ap[:, 0], "ap25": self.ap[:, -1]}

    def means(self) -> dict[str, float]:
        return {name: mean_of_scored(values) for name, values in self.per_class().items()}


class _Candidate(NamedTuple):
    """What is kept of a prediction."""

    score: float
    iou: list[float]
    """With each true instance of its class."""
    excused: float
    """The share of it that lies on void or on small instances of its class."""


def match_instances(
    classes: Int[np.ndarray, "points"],
    instances: Int[np.ndarray, "points"],
    predictions: Iterable[PredictedInstance],
    scored_classes: Collection[int],
    *,
    masked: Int[np.ndarray, "masked"] | None = None,
    first_instance: int = 0,
    min_points: int = MIN_POINTS,
) -> list[ClassMatches]:
    """One scene's tally. `predictions` come in submission order, which settles ties between duplicates.

    A point is void unless its class is scored and its instance is `first_instance` or above. ScanNet++ removes the
    points in `masked` from truth and predictions alike, and its truth starts at instance 1.
    """
    owners, labels, all_sizes = _number_instances(classes, instances, scored_classes, first_instance)
    void, removed = len(labels), len(labels) + 1
    if masked is not None:
        all_sizes -= np.bincount(owners[np.unique(masked)], minlength=void + 1)
        owners[masked] = removed
    sizes: dict[int, dict[int, int]] = {}
    for owner, label in enumerate(labels.tolist()):
        sizes.setdefault(label, {})[owner] = int(all_sizes[owner])

    candidates: dict[int, list[_Candidate]] = defaultdict(list)
    for points, label, score in predictions:
        if label not in scored_classes:
            continue
        # Only the instances of its own class matter, and counting each in turn is quicker than a histogram of all.
        met = owners.take(points)
        size = len(met) - (0 if masked is None else int(np.count_nonzero(met == removed)))
        if size >= min_points:
            own = sizes.setdefault(int(label), {})  # A class that the scene lacks still has its false alarms.
            overlaps = [(int(np.count_nonzero(met == owner)), whole) for owner, whole in own.items()]
            ious = [shared / (whole + size - shared) for shared, whole in overlaps]
            on_small = sum(shared for shared, whole in overlaps if whole < min_points)
            excused = (int(np.count_nonzero(met == void)) + on_small) / size
            candidates[label].append(_Candidate(float(score), ious, excused))

    return [
        _match_class(label, candidates[label], [i for i, size in enumerate(own.values()) if size >= min_points])
        for label, own in sorted(sizes.items())
    ]


def instance_scores(scenes: Iterable[list[ClassMatches]], classes: int) -> InstanceScores:
    by_class: dict[int, list[ClassMatches]] = defaultdict(list)
    for scene in scenes:
        for matches in scene:
            by_class[matches["label"]].append(matches)
    ap = np.full((classes, len(THRESHOLDS)), np.nan)
    for label, pooled in by_class.items():
        if instances := sum(matches["instances"] for matches in pooled):
            ap[label] = _average_precision(pooled, instances)
    return InstanceScores(ap)


def _number_instances(
    classes: Int[np.ndarray, "points"], instances: Int[np.ndarray, "points"], scored: Collection[int], first: int
) -> tuple[Int[np.ndarray, "points"], Int[np.ndarray, "instances"], Int[np.ndarray, "instances+1"]]:
    """Each point's instance, numbered by class and then id, with void after the last; their classes; their sizes."""
    # Neighbouring vertices mostly share an instance, so sorting runs of them is far quicker than sorting them all.
    is_start = np.ones(len(classes), bool)
    is_start[1:] = (classes[1:] != classes[:-1]) | (instances[1:] != instances[:-1])
    starts = np.flatnonzero(is_start)
    run_classes, run_instances = classes[starts].astype(np.int64), instances[starts]
    counted = np.isin(run_classes, list(scored)) & (run_instances >= first)
    span = int(run_instances.max(initial=0)) + 1
    distinct, numbers = np.unique((run_classes * span + run_instances)[counted], return_inverse=True)
    owners = np.full(len(starts), len(distinct), np.min_scalar_type(len(distinct) + 1))
    owners[counted] = numbers
    lengths = np.diff(starts, append=len(classes))
    return np.repeat(owners, lengths), distinct // span, np.bincount(owners, lengths, len(distinct) + 1).astype(int)


def _match_class(label: int, candidates: list[_Candidate], large: list[int]) -> ClassMatches:
    ious = [[candidate.iou[instance] for candidate in candidates] for instance in large]
    best = [max(candidate.iou, default=0) for candidate in candidates]
    matches = ClassMatches(label=label, instances=len(large), hits=[], false_alarms=[])
    for threshold in THRESHOLDS.tolist():
        hits, false_alarms, used = [], [], set()
        for row in ious:
            if rivals := [index for index, iou in enumerate(row) if iou > threshold and index not in used]:
                # The first rival is used up, though the hit takes the highest score among them.
                used.add(rivals[0])
                *duplicates, highest = sorted(candidates[index].score for index in rivals)
                hits.append(highest)
                false_alarms += duplicates
        false_alarms += [
            candidate.score
            for candidate, iou in zip(candidates, best, strict=True)
            if iou <= threshold and candidate.excused <= threshold
        ]
        matches["hits"].append(hits)
        matches["false_alarms"].append(false_alarms)
    return matches


def _average_precision(pooled: list[ClassMatches], instances: int) -> Float[np.ndarray, "thresholds"]:
    """The trapezoid rule over distinct scores, from precision 1 at recall 0, with no precision envelope."""
    levels = len(THRESHOLDS)
    lists = [scores for matches in pooled for scores in matches["hits"] + matches["false_alarms"]]
    rows = np.repeat(np.arange(len(lists)) % (2 * levels), [len(scores) for scores in lists])
    cuts, ranks = np.unique(-np.fromiter(chain(*lists), float), return_inverse=True)
    # All thresholds share the cuts: one with no record of its own repeats a point of the curve, and adds no area.
    records = np.zeros((2 * levels, len(cuts) + 1))
    np.add.at(records, (rows, ranks + 1), 1)
    found, wrong = records.cumsum(axis=1).reshape(2, levels, -1)
    precision = np.divide(found, found + wrong, out=np.ones_like(found), where=found + wrong > 0)
    return np.trapezoid(precision, found / instances)
