"""Where a score's IoU was lost. It is found with the truth in hand, so it explains a score and is never one."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from pydantic import BaseModel

from bench.config import SCALES
from bench.protocols.frames import MaskProtocol
from bench.protocols.protocol import Metrics, Protocol, Score, mean_metrics
from bench.protocols.semantic import PooledClasses

Ceilings = dict[str, dict[str, Any]]
"""Highest first, by the cause of the loss above each: an IoU for each query, or on points the fields of a `Score`."""

CAUSES = ("absent", "geometry", "grouping", "naming", "rest")


class Diagnosis(BaseModel):
    lost: Metrics
    """By cause. With the mIoU they add up to 1."""
    groups: dict[str, Metrics] = {}
    """The same for each kind of query."""
    rows: list[dict[str, Any]] = []
    """Each query or class, with its IoU and its losses."""
    samples: int
    """(Frame, query) pairs, or classes."""
    successes: int
    """The samples whose answer overlaps their truth at all (TreeGaussian's Table S6)."""


def diagnose(
    protocol: Protocol, scores: Mapping[str, Score], ceilings: Mapping[str, Ceilings]
) -> tuple[Diagnosis, dict[str, Diagnosis]]:
    """Overall and by scene, averaged as the protocol averages. One that pools its scenes has only the former."""
    if isinstance(protocol, PooledClasses):
        causes = next(iter(ceilings.values()))
        pooled = {cause: protocol.overall([Score(**ceilings[name][cause]) for name in scores]) for cause in causes}
        return _of_classes(protocol.overall(list(scores.values())), pooled), {}
    found = {
        name: _of_queries(score, ceilings[name])
        if isinstance(protocol, MaskProtocol)
        else _of_classes(score, {cause: Score(**fields) for cause, fields in ceilings[name].items()})
        for name, score in scores.items()
    }
    scenes = list(found.values())
    kinds = [kind for kind in SCALES if any(kind in scene.groups for scene in scenes)]
    return Diagnosis(
        lost=mean_metrics([scene.lost for scene in scenes]),
        groups={kind: mean_metrics([scene.groups[kind] for scene in scenes if kind in scene.groups]) for kind in kinds},
        samples=sum(scene.samples for scene in scenes),
        successes=sum(scene.successes for scene in scenes),
    ), found


def _of_queries(score: Score, ceilings: Ceilings) -> Diagnosis:
    pairs, rows, losses = [row for row in score.rows if "query" in row], [], {}
    for text in dict.fromkeys(pair["query"] for pair in pairs):
        achieved = float(np.mean([pair["iou"] for pair in pairs if pair["query"] == text]))
        losses[text] = split(achieved, {cause: ious[text] for cause, ious in ceilings.items()})
        rows.append({"query": text, "iou": achieved} | losses[text])
    kinds = {kind: [losses[pair["query"]] for pair in pairs if pair["kind"] == kind] for kind in SCALES}
    return Diagnosis(
        lost=mean_metrics([losses[pair["query"]] for pair in pairs]),
        groups={kind: mean_metrics(members) for kind, members in kinds.items() if members},
        rows=rows,
        samples=len(pairs),
        successes=sum(pair["iou"] > 0 for pair in pairs),
    )


def _of_classes(score: Score, ceilings: Mapping[str, Score]) -> Diagnosis:
    rows, losses = [], []
    for index, row in enumerate(score.rows):
        if row["iou"] is not None:
            # A ceiling leaves out a class that is not true and that it does not predict, which is no loss.
            ious = {cause: ceiling.rows[index]["iou"] for cause, ceiling in ceilings.items()}
            losses.append(split(row["iou"], {cause: 1.0 if iou is None else iou for cause, iou in ious.items()}))
            rows.append({"class": row["class"], "iou": row["iou"]} | losses[-1])
    true = [row for row in score.rows if row["acc"] is not None]
    untrue = sum(loss.get("absent") == 1 for loss in losses)
    lost = mean_metrics(losses or [split(0.0, dict.fromkeys(ceilings, 0.0))])
    return Diagnosis(lost=lost, rows=rows, samples=len(true) - untrue, successes=sum(row["iou"] > 0 for row in rows))


def split(achieved: float, ceilings: Mapping[str, float]) -> Metrics:
    """The steps from 1 down to `achieved`. A ceiling is at least what lies under it, which its search may miss."""
    heights = list(accumulate([achieved, *reversed(list(ceilings.values())), 1.0], max))[::-1]
    causes = [*ceilings, "naming" if "grouping" in ceilings else "rest"]
    return {cause: above - below for cause, above, below in zip(causes, heights, heights[1:], strict=False)}
