"""Records that no run made, for testing what is done with them."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np

from bench.metrics.masks import iou_scores
from bench.protocols.protocol import Score
from bench.runs.draft import summarise
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import Record, SceneDetails
from bench.store.cost import Cost
from bench.studies.arms import Conditions, arms_of
from bench.studies.study import load_study

LERF = Conditions("lerf_ovs")

_CLOCK = count()


def arm_of(study, row, column="whole", conditions=LERF):
    return arms_of(load_study(study), conditions)[row, column]


def record_of(arm, ious, seed=0, frames=2, data="data", fit=10.0, **fields):
    """`ious` has, for each scene, one for each object, or a list for its frames."""
    record = Record(
        **{
            "method": arm.name,
            "dataset": arm.dataset,
            "protocol": arm.protocol,
            "scale": arm.scale,
            "preset": arm.preset,
            "seed": seed,
            "protocol_version": RUN_PROTOCOLS[arm.protocol].version,
            "method_version": 1,
            "config": {**arm.defaults, **arm.settings},
            "changed": list(arm.settings),
            "oracle": arm.is_oracle,
            "environment": {"device": "cpu", "threads": 1},
            "created": datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_CLOCK)),
        }
        | fields
    )
    scores = {}
    for scene, objects in ious.items():
        named = objects if isinstance(objects, dict) else {f"thing {n}": iou for n, iou in enumerate(objects)}
        rows = [
            {"frame": f"frame_{frame}", "query": name, "kind": "whole", "iou": float(iou)}
            for name, values in named.items()
            for frame, iou in enumerate(values if np.ndim(values) else [values] * frames)
        ]
        metrics = iou_scores([row["iou"] for row in rows])
        scores[scene] = Score(metrics, {"whole": metrics}, rows)
        record.details[scene] = SceneDetails(
            fingerprints={"capture": f"{data} {scene}", "truth": f"{data} {scene}"},
            stages={"geometry": Cost(fit, 100), "method": Cost(2.0 + seed, 100)},
        )
    summarise(record, RUN_PROTOCOLS[arm.protocol], scores)
    return record


def study_records(study, levels, scenes=("kitchen", "garden"), seeds=3, conditions=LERF, **options):
    """Every column of the rows in `levels`, each scoring about its level on ten objects a scene."""
    rng = np.random.default_rng(0)
    ease = {scene: rng.uniform(-0.2, 0.2, 10) for scene in scenes}
    return [
        record_of(arm, {s: levels[row] + ease[s] + rng.normal(0, 0.02, 10) for s in scenes}, seed, **options)
        for (row, _), arm in arms_of(load_study(study), conditions).items()
        if row in levels
        for seed in range(seeds)
    ]


def saved(records, out):
    for record in records:
        record.make_folder(out)
        record.save()
    return out
