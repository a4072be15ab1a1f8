"""Truth against prediction, as a run recorded it. Nothing is scored again."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from bench.methods.method import SelectsByText
from bench.protocols.registry import PROTOCOLS
from bench.reports.montage import picture_of, query_picture
from bench.runs.record import Record

NO_PICTURE = (
    "No picture: a run made with --no-pictures keeps neither the truth nor the photographs. "
    "Repeat it without that option; the cache makes that quick."
)


@dataclass(frozen=True)
class Scored:
    figures: dict[str, float]
    """Fractions, by frame, metric or class."""
    picture: Path | None
    query: str | None = None
    """Only if selecting by this text is what was scored."""
    view: str | None = None
    """The frame that scored worst."""


def scored_items(record: Record, scene: str) -> dict[str, Scored]:
    """By label: each query of a capture, the worst first, or a scan as a whole. An unlabelled scene has none."""
    if scene not in record.scenes:
        return {}
    rows = record.details[scene].rows
    by_query: dict[str, dict[str, float]] = {}
    for row in rows:
        if "query" in row:
            by_query.setdefault(row["query"], {})[row["frame"]] = row["iou"]
    if not by_query:
        classes = {f"IoU of {row['class']}": row["iou"] for row in rows if row.get("iou") is not None}
        picture = picture_of(record, scene, "points.jpg") or picture_of(record, scene, "instances.jpg")
        return {"the whole scan": Scored(record.scenes[scene] | classes, picture)}

    by_text = record.protocol in PROTOCOLS and PROTOCOLS[record.protocol].needs is SelectsByText
    return {
        f"{text} (IoU {100 * fmean(ious.values()):.1f})": Scored(
            {f"IoU in {frame}": iou for frame, iou in ious.items()},
            picture_of(record, scene, query_picture(text)),
            text if by_text else None,
            min(ious, key=ious.__getitem__),
        )
        for text, ious in sorted(by_query.items(), key=lambda item: fmean(item[1].values()))
    }


def description(record: Record, item: Scored) -> list[str]:
    """Lines of plain text."""
    oracle = " An ORACLE run, which uses the truth." * record.oracle
    lines = [
        f"As recorded under {record.protocol}, at the {record.scale} scale.{oracle}",
        " · ".join(f"{name}: {100 * value:.1f}" for name, value in item.figures.items()),
    ]
    return lines if item.picture else [*lines, NO_PICTURE]
