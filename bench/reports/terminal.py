"""A record as tables for the terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from bench.errors import abridged
from bench.metrics.masks import iou_scores
from bench.oracles.diagnosis import CAUSES
from bench.protocols.registry import PROTOCOLS
from bench.runs.record import Record
from bench.studies.measures import MEASURES

_HEADINGS = {
    **{name: measure.heading for name, measure in MEASURES.items()},
    "iou": "IoU",
    "iou_top3": "top-3 IoU",
    "acc": "Acc",
    "ap": "AP",
}
_COUNTS = {
    "missing_masks": "Missing masks, which score 0",
    "unanswered": "Absent objects with a missing mask, which count as selected",
    "empty_masks": "Masks in which nothing was selected",
    "unclassified_points": "Points with no class of the benchmark, which are misses",
    "unscored_instances": "Predicted instances of classes that are not scored",
    "empty_scenes": "Scenes without a predicted instance",
    "faint_points": "Labelled points left out for their opacity",
}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Table:
    """Cells are plain text, so that users' names are never read as markup."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        result.add_column(Text(heading), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        result.add_row(*(Text(str(cell)) for cell in row))
    return result


def summary(record: Record) -> RenderableType:
    parts = [
        Text(_title(record), "bold"),
        _queries(record),
        _classes(record),
        _scores(record),
        _losses(record),
        _stages(record),
        *map(Text, _notes(record)),
    ]
    return Group(*(part for part in parts if part is not None))


def _title(record: Record) -> str:
    method = record.method + " (reimplementation)" * record.reimplementation + _oracle_mark(record)
    terms = {"scale": record.scale, "preset": record.preset, "seed": record.seed}
    conditions = "".join(f", {name} {value}" for name, value in terms.items() if value is not None)
    changes = ", ".join(f"{key}={record.config[key]}" for key in record.changed)
    title = f"{method} on {record.dataset}\nprotocol {record.protocol} v{record.protocol_version}{conditions}"
    return f"{title}\nwith {changes}" if changes else title


def _oracle_mark(record: Record) -> str:
    if not record.oracle:
        return ""
    return " with ORACLE priors" if record.config.get("priors") == "oracle" else " as an ORACLE, which uses the truth,"


def _percentages(metrics: Mapping[str, float | None], keys: Iterable[str]) -> list[str]:
    return ["-" if value is None else f"{100 * value:.1f}" for value in map(metrics.get, keys)]


def _queries(record: Record) -> Table | None:
    ious: dict[tuple[str, str], list[float]] = {}
    for scene, details in record.details.items():
        for row in details.rows:
            if "query" in row:
                ious.setdefault((scene, row["query"]), []).append(row["iou"])
    losses = {
        (scene, row.get("query")): row
        for scene, details in record.details.items()
        for row in (details.oracle_diagnosis.rows if details.oracle_diagnosis else [])
    }
    causes = _causes(record)
    rows = [
        (*key, len(values), *_percentages(iou_scores(values) | losses.get(key, {}), ("miou", "macc25", *causes)))
        for key, values in ious.items()
    ]
    return table(("scene", "query", "frames", "mIoU", "mAcc@0.25", *causes), rows, text_columns=2) if rows else None


def _classes(record: Record) -> Table | None:
    rows = [row for row in record.rows if "class" in row]
    if not rows:
        return None
    keys = [key for key in rows[0] if key != "class"]
    lines = [(row["class"], *_percentages(row, keys)) for row in rows]
    return table(("class", *(_HEADINGS.get(key, key) for key in keys)), lines)


def _shortfall(record: Record) -> str | None:
    """How many of the official split's scenes were scored, if not all."""
    official = record.official_scenes
    return f"{len(record.scenes)} of {official}" if official and 0 < len(record.scenes) < official else None


def _scores(record: Record) -> Table | None:
    if not record.scenes:
        return None
    lines = [*record.scenes.items(), *((name, {}) for name in record.failed)]
    if record.metrics:
        overall = f"overall ({part})" if (part := _shortfall(record)) else "overall"
        lines += [(overall, record.metrics), *((f"  {name} only", group) for name, group in record.groups.items())]
    keys = list(dict.fromkeys(key for _, metrics in lines for key in metrics))
    rows = [(name, *_percentages(metrics, keys)) for name, metrics in lines]
    return table(("scene", *(_HEADINGS.get(key, key) for key in keys)), rows)


def _causes(record: Record) -> list[str]:
    lost = record.oracle_diagnosis.lost if record.oracle_diagnosis else {}
    return [cause for cause in CAUSES if cause in lost and (lost[cause] or cause != "absent")]


def _losses(record: Record) -> Table | None:
    overall, causes = record.oracle_diagnosis, _causes(record)
    if not overall:
        return None
    scenes = [(name, d.oracle_diagnosis) for name, d in record.details.items() if d.oracle_diagnosis]
    rows = [
        (name, *_percentages(part.lost, causes), f"{part.successes}/{part.samples}")
        for name, part in (*scenes, ("overall", overall))
    ]
    rows += [(f"  {kind} only", *_percentages(lost, causes), "") for kind, lost in overall.groups.items()]
    return table(("IoU lost to (ORACLE)", *causes, "query success"), rows)


def _stages(record: Record) -> Table | None:
    rows = [(name, f"{c.seconds:.1f}", c.peak_rss_mb, "yes" if c.cached else "no") for name, c in record.stages.items()]
    return table(("stage", "seconds", "peak MB", "reused"), rows) if rows else None


def _notes(record: Record) -> Iterator[str]:
    # A pooled figure can lie far from every scene's own, and the rule says why.
    if record.rows and record.protocol in PROTOCOLS:
        yield f"Overall: {PROTOCOLS[record.protocol].summary}"
    if record.training:
        facts = record.training.facts.items()
        yield "; ".join(f"{key.replace('_', ' ')}: {round(v, 3) if isinstance(v, float) else v}" for key, v in facts)
    psnrs = [f"{name} {d.facts['psnr']:.1f} dB" for name, d in record.details.items() if d.facts.get("psnr")]
    if psnrs:
        yield f"PSNR on withheld views: {abridged(psnrs)}"
    if dropped := sum(details.facts.get("dropped_views", 0) for details in record.details.values()):
        yield f"Views dropped for a lost pose: {dropped}"
    if any(details.facts.get("imported_geometry") for details in record.details.values()):
        yield "The Gaussians were imported, and may have been fitted to the withheld views."
    for key, meaning in _COUNTS.items():
        if count := sum(details.facts.get(key, 0) for details in record.details.values()):
            yield f"{meaning}: {count}"
    if part := _shortfall(record):
        yield f"Fewer scenes than the official split has: {part}"
    yield from record.caveats
    if older := [stage for stage, cost in record.stages.items() if cost.code != record.environment.get("code")]:
        yield f"Reused from other code, at the same stage version: {', '.join(older)}"
    if record.unlabelled:
        yield f"Not scored, for lack of labels: {abridged(record.unlabelled)}"
    if record.left_out:
        yield f"Only part of the dataset. Left out: {abridged(record.left_out)}"
    for name, error in record.failed.items():
        yield f"FAILED, so there is no overall score: {name}: {error}"
