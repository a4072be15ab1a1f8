"""What the protocols on labelled frames have in common: a mask for each (frame, query) pair, scored by its IoU."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.config import SCALES
from bench.datasets.dataset import HasLabelledFrames, LabelledFrame
from bench.metrics.masks import iou, iou_scores
from bench.pictures.sheets import LEGEND, comparison, save_sheet
from bench.protocols.files.folder import Predictions
from bench.protocols.files.masks import MaskFiles, write_mask
from bench.protocols.protocol import Metrics, Protocol, Score
from bench.scene.view import Mask
from bench.store.files import safe_name

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

Frames = list[LabelledFrame]
FrameMasks = Mapping[tuple[str, str], Mask]
"""By view and query, on the image as it is stored."""

_PEAKS = "peaks"


@dataclass(frozen=True, eq=False)
class Answers:
    masks: FrameMasks
    """A pair that has none scores 0."""
    peaks: FrameMasks | None = None
    """The pixels of greatest relevancy, for a protocol that scores localisation."""


@dataclass(frozen=True)
class MaskProtocol(Protocol[Frames, Answers]):
    """The mean over a scene's (frame, query) pairs, then over scenes. A query absent from a frame is not scored."""

    def pairs(self, truth: Frames) -> Iterator[tuple[LabelledFrame, str]]:
        """Those that are scored."""
        return ((frame, text) for frame in truth for text in frame.masks)

    def queries(self, truth: Frames) -> list[str]:
        return list(dict.fromkeys(text for _, text in self.pairs(truth)))

    def truth(self, dataset: HasLabelledFrames, scene: str) -> Frames | None:
        frames = [frame for frame in dataset.labelled_frames(scene) if frame.masks]
        return frames if self.queries(frames) else None

    def texts(self, truth: Frames) -> Sequence[str]:
        return self.queries(truth)

    def score(self, truth: Frames, prediction: Answers) -> Score:
        rows = [self.row(frame, text, prediction) for frame, text in self.pairs(truth)]
        by_kind: dict[str, list] = {kind: [row for row in rows if row["kind"] == kind] for kind in SCALES}
        groups = {kind: _metrics(members) for kind, members in by_kind.items() if members}
        counts = {f"{fault}_masks": sum(fault in row for row in rows) for fault in ("missing", "empty")}
        return Score(_metrics(rows), groups, rows, counts)

    def row(self, frame: LabelledFrame, text: str, prediction: Answers) -> dict[str, Any]:
        mask = prediction.masks.get((frame.view, text))
        result = {"iou": 0.0, "missing": True} if mask is None else {"iou": iou(mask, frame.masks[text])}
        if mask is not None and not mask.any():
            result["empty"] = True
        return {"frame": frame.view, "query": text, "kind": frame.kinds.get(text)} | result

    def write(self, folder: Path, scene: str, truth: Frames, prediction: Answers) -> None:
        for subfolder, masks in (("", prediction.masks), (_PEAKS, prediction.peaks or {})):
            for (view, text), mask in masks.items():
                write_mask(folder / safe_name(scene) / subfolder, view, text, mask)

    def read(self, predictions: Predictions, scene: str, truth: Frames) -> Answers:
        folder = predictions.scene_folder(safe_name(scene))
        shapes = {(frame.view, text): frame.masks[text].shape for frame, text in self.pairs(truth)}
        masks, peaks = (MaskFiles(predictions, place, shapes) for place in (folder, predictions.find(folder, _PEAKS)))
        if not masks:
            view, text = next(iter(shapes))
            raise predictions.missing(scene, f"masks such as {scene}/{view}/{text}.png or {scene}/{view}_{text}.png")
        return Answers(masks, peaks or None)

    def draw(self, folder: Path, subject: Subject, truth: Frames, prediction: Answers) -> None:
        views = [subject.views[frame.view] for frame in truth]
        images = {view.name: view.photo.as_stored(view.image()) for view in views}
        for text in self.queries(truth):
            shown = [(f.view, f.masks[t], prediction.masks[f.view, t]) for f, t in self.pairs(truth) if t == text]
            panels = [(f"{v}: IoU {100 * iou(p, t):.1f}", comparison(images[v], t, p)) for v, t, p in shown]
            rows = [panels[start : start + 4] for start in range(0, len(panels), 4)]
            save_sheet(folder / "queries" / f"{safe_name(text)}.jpg", rows, f'"{text}"   {LEGEND}')


def with_masks(truth: Frames) -> Frames:
    """Without the queries for things that are not there."""
    return [replace(frame, masks={text: mask for text, mask in frame.masks.items() if mask.any()}) for frame in truth]


def _metrics(rows: Sequence[Mapping[str, Any]]) -> Metrics:
    hits = [row["localised"] for row in rows if "localised" in row]
    return iou_scores([row["iou"] for row in rows]) | ({"localisation": sum(hits) / len(hits)} if hits else {})
