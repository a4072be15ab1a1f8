"""Object selection: choose Gaussians by text once, draw them in each labelled frame, and compare masks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import PIL.Image

from bench.config import SCALES
from bench.datasets.dataset import HasLabelledFrames, LabelledFrame
from bench.methods.method import Selection, SelectsByText
from bench.metrics.masks import iou, iou_scores
from bench.pictures.sheets import LEGEND, comparison, save_sheet
from bench.protocols.protocol import Protocol, Score
from bench.scene.view import Mask, View
from bench.store.files import atomic_write, safe_name

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

Frames = list[LabelledFrame]
FrameMasks = dict[tuple[str, str], Mask]
"""By view and query, on the image as it is stored."""


@dataclass(frozen=True)
class ObjectSelection(Protocol[Frames, FrameMasks]):
    """The mean over a scene's (frame, query) pairs, then over scenes. A query absent from a frame is not scored."""

    respects_occlusion: bool = False

    def truth(self, dataset: HasLabelledFrames, scene: str) -> Frames | None:
        return [frame for frame in dataset.labelled_frames(scene) if frame.masks] or None

    def texts(self, truth: Frames) -> Sequence[str]:
        return list(dict.fromkeys(text for _, text in _pairs(truth)))

    def predict(self, subject: "Subject", truth: Frames) -> FrameMasks:
        selections = {t: subject.model.select_by_text(subject.query(t), subject.scale) for t in self.texts(truth)}
        return {(f.view, t): self._mask(subject, selections[t], subject.views[f.view]) for f, t in _pairs(truth)}

    def score(self, truth: Frames, prediction: FrameMasks) -> Score:
        pairs = list(_pairs(truth))
        ious = [iou(prediction[frame.view, text], frame.masks[text]) for frame, text in pairs]
        rows = [
            {"frame": frame.view, "query": text, "kind": frame.kinds.get(text), "iou": value}
            for (frame, text), value in zip(pairs, ious, strict=True)
        ]
        by_kind = {kind: [v for v, row in zip(ious, rows, strict=True) if row["kind"] == kind] for kind in SCALES}
        return Score(iou_scores(ious), {kind: iou_scores(values) for kind, values in by_kind.items() if values}, rows)

    def write(self, folder: Path, scene: str, truth: Frames, prediction: FrameMasks) -> None:
        for (view, text), mask in prediction.items():
            with atomic_write(folder / safe_name(scene) / safe_name(view) / f"{safe_name(text)}.png") as file:
                PIL.Image.fromarray(mask).convert("L").save(file, "PNG")

    def draw(self, folder: Path, subject: "Subject", truth: Frames, prediction: FrameMasks) -> None:
        views = [subject.views[frame.view] for frame in truth]
        images = {view.name: view.photo.as_stored(view.image()) for view in views}
        for text in self.texts(truth):
            shown = [(f.view, f.masks[text], prediction[f.view, text]) for f in truth if text in f.masks]
            panels = [(f"{v}: IoU {100 * iou(p, t):.1f}", comparison(images[v], t, p)) for v, t, p in shown]
            rows = [panels[start : start + 4] for start in range(0, len(panels), 4)]
            save_sheet(folder / "queries" / f"{safe_name(text)}.jpg", rows, f'"{text}"   {LEGEND}')

    def _mask(self, subject: "Subject", selection: Selection, view: View) -> Mask:
        if self.respects_occlusion:
            return view.photo.as_stored(subject.blended(selection[:, None], view.camera)[0] > 0.5)
        return view.photo.as_stored(subject.alpha_alone(selection, view.camera) > 0.7)


def _pairs(frames: Frames) -> Iterator[tuple[LabelledFrame, str]]:
    return ((frame, text) for frame in frames for text in frame.masks)


LERF_3D = ObjectSelection(
    name="lerf-3d",
    version=1,
    summary="Select by text, draw the selection alone, cut at alpha 0.7 (OpenGaussian, TreeGaussian)",
    needs=SelectsByText,
    offered_by=HasLabelledFrames,
)
LERF_3D_VISIBLE = ObjectSelection(
    name="lerf-3d-visible",
    version=1,
    summary="Select by text, keep pixels where the selection's blend weight in the full scene exceeds 0.5",
    needs=SelectsByText,
    offered_by=HasLabelledFrames,
    respects_occlusion=True,
)
