"""The figures that a table can show, and where a record keeps each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from bench.methods.method import LabelsPoints, ProposesInstances
from bench.metrics.masks import iou_scores
from bench.oracles.diagnosis import CAUSES, Diagnosis
from bench.protocols.protocol import Metrics
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import Record, SceneDetails

_STAGES = ("masks", "embeddings", "geometry", "training", "method", "score")
_MEGABYTES = 1024


@dataclass(frozen=True)
class Measure:
    heading: str
    cost: Callable[[Record], float | None] | None = None
    """Without it the measure is a fraction, which records keep under its name, or in their diagnosis."""
    digits: int = 1
    lower_is_better: bool = False
    is_timed: bool = False
    """Whether it depends on the machine and on what else ran there."""

    @property
    def factor(self) -> int:
        return 1 if self.cost else 100

    def text(self, value: float, sign: str = "") -> str:
        return f"{self.factor * value:{sign}z.{self.digits}f}"


def usual_metrics(protocol: str) -> tuple[str, ...]:
    usual: dict[object, tuple[str, ...]] = {ProposesInstances: ("map", "ap50", "ap25"), LabelsPoints: ("miou", "macc")}
    return usual.get(RUN_PROTOCOLS[protocol].needs, ("miou", "macc25"))


def overall(record: Record, metric: str, queries: str | None = None) -> float | None:
    if cost := MEASURES[metric].cost:
        return cost(record)
    return _fractions(record.metrics, record.groups, record.oracle_diagnosis, queries).get(metric)


def by_scene(record: Record, metric: str, queries: str | None = None) -> dict[str, float]:
    details = {name: record.details[name] for name in record.scenes}
    scenes = {
        name: _fractions(record.scenes[name], d.groups, d.oracle_diagnosis, queries) for name, d in details.items()
    }
    return {name: metrics[metric] for name, metrics in scenes.items() if metric in metrics}


def by_class(record: Record, metric: str) -> dict[str, float]:
    return {row["class"]: value for row in record.rows if (value := of_row(row, metric)) is not None}


def of_row(row: Mapping[str, Any], metric: str) -> float | None:
    """What one (frame, query) pair, or one class, adds to the mean."""
    if "class" in row or metric == "miou":
        return row.get(metric.removeprefix("m"))
    derived = iou_scores([row["iou"]]) if "iou" in row else {}
    return (derived | {"localisation": row.get("localised"), "false_selection": row.get("selected")}).get(metric)


def either_succeeding(records: Sequence[Record]) -> Record:
    """A record with no figure but the query success, which a sample has if it has it in any of `records`."""
    found: dict[str, dict[tuple, bool]] = {scene: {} for scene in records[0].scenes}
    for scene, samples in found.items():
        for row in (row for record in records for row in record.details[scene].rows):
            if row.get("iou") is not None:
                key = row.get("frame"), row.get("query"), row.get("class")
                samples[key] = samples.get(key, False) or row["iou"] > 0

    def diagnosis(*scenes: dict[tuple, bool]) -> Diagnosis:
        return Diagnosis(lost={}, samples=sum(map(len, scenes)), successes=sum(sum(s.values()) for s in scenes))

    blank: dict[str, Any] = {"metrics": {}, "groups": {}, "rows": [], "stages": {}, "scenes": {n: {} for n in found}}
    details = {scene: SceneDetails(oracle_diagnosis=diagnosis(samples)) for scene, samples in found.items()}
    return records[0].model_copy(update=blank | {"details": details, "oracle_diagnosis": diagnosis(*found.values())})


def _fractions(
    metrics: Metrics, groups: Mapping[str, Metrics], diagnosis: Diagnosis | None, queries: str | None
) -> Metrics:
    found = dict(groups.get(queries, {}) if queries else metrics)
    if diagnosis:
        lost = diagnosis.groups.get(queries, {}) if queries else diagnosis.lost
        found |= {f"lost_{cause}": share for cause, share in lost.items()}
    if diagnosis and diagnosis.samples and not queries:
        found["success"] = diagnosis.successes / diagnosis.samples
    return found


def _seconds(stage: str, record: Record) -> float | None:
    """For each scene; but training happens once."""
    parts = [record.training] if stage == "training" else record.details.values()
    seconds = [part.stages[stage].seconds for part in parts if part and stage in part.stages]
    return fmean(seconds) if seconds else None


def _gigabytes(stage: str, kind: str, record: Record) -> float | None:
    peak = getattr(record.stages[stage], f"peak_{kind}_mb") if stage in record.stages else None
    return None if peak is None else peak / _MEGABYTES


def _seconds_for_a_view(record: Record) -> float | None:
    if "masks" not in record.stages:
        return None
    offered = [scene.facts["views"] - len(scene.facts["held_out"]) for scene in record.details.values()]
    return record.stages["masks"].seconds / sum(min(n, record.config["masks.max_views"] or n) for n in offered)


def _seconds_for_an_epoch(record: Record) -> float | None:
    seconds, epochs = _seconds("training", record), record.config.get("method.training.epochs")
    return seconds / epochs if seconds and epochs and not record.config.get("method.checkpoint") else None


def _training_fact(name: str, unit: float, record: Record) -> float | None:
    return record.training.facts[name] / unit if record.training and name in record.training.facts else None


def _latency(record: Record) -> float | None:
    return 1000 * seconds if (seconds := _seconds("method", record)) else None


def _throughput(record: Record) -> float | None:
    return 1 / seconds if (seconds := _seconds("method", record)) else None


_timed = partial(Measure, lower_is_better=True, is_timed=True)

MEASURES: Mapping[str, Measure] = {
    "miou": Measure("mIoU"),
    "macc25": Measure("mAcc@0.25"),
    "macc50": Measure("mAcc@0.5"),
    "macc": Measure("mAcc"),
    "oa": Measure("OA"),
    "map": Measure("mAP"),
    "ap50": Measure("AP50"),
    "ap25": Measure("AP25"),
    "miou_top3": Measure("top-3 mIoU"),
    "localisation": Measure("localised"),
    "false_selection": Measure("false selections", lower_is_better=True),
    "miou_charged": Measure("charged mIoU"),
    "success": Measure("query success"),
    **{f"lost_{cause}": Measure(f"lost to {cause}", lower_is_better=True) for cause in CAUSES},
    "parameters": Measure("parameters (M)", partial(_training_fact, "parameters", 1e6), 2, lower_is_better=True),
    "gflops": Measure("GFLOPs", partial(_training_fact, "flops", 1e9), 2, lower_is_better=True),
    "view_seconds": _timed("masks (s/image)", _seconds_for_a_view, 2),
    "epoch_seconds": _timed("epoch (s)", _seconds_for_an_epoch, 2),
    "latency": _timed("latency (ms)", _latency),
    "throughput": Measure("scenes/s", _throughput, 2, is_timed=True),
    **{f"{stage}_seconds": _timed(f"{stage} (s)", partial(_seconds, stage)) for stage in _STAGES},
    **{f"{stage}_ram": _timed(f"{stage} RAM (GB)", partial(_gigabytes, stage, "rss")) for stage in _STAGES},
    **{f"{stage}_vram": _timed(f"{stage} VRAM (GB)", partial(_gigabytes, stage, "vram")) for stage in _STAGES},
}
