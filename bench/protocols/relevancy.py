"""LangSplat's 2D protocol: score each pixel's blended embedding against the text, and threshold each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.config import SCALES
from bench.datasets.dataset import HasLabelledFrames, LabelledFrame
from bench.methods.method import EmbedsGaussians
from bench.metrics.relevancy import Map, activated, is_localised, peaks, relevancy, smoothed
from bench.protocols.frames import Answers, Frames, MaskProtocol
from bench.scene.view import Mask

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

NEGATIVES = ("object", "things", "stuff", "texture")


@dataclass(frozen=True)
class Relevancy(MaskProtocol):
    def texts(self, truth: Frames) -> Sequence[str]:
        return list(dict.fromkeys([*self.queries(truth), *NEGATIVES]))

    def predict(self, subject: "Subject", truth: Frames) -> Answers:
        from bench.protocols.pixels import pixel_languages  # It needs torch, which scoring files does not.

        # Finest first, as LangSplat numbers its levels, since the first wins a tie.
        scales = sorted(subject.scales or [subject.scale], key=SCALES.index, reverse=True)
        levels = [subject.model.language(scale) for scale in scales]
        masks, found = {}, {}
        for frame in truth:
            view = subject.views[frame.view]
            shape = view.camera.height, view.camera.width
            languages = pixel_languages(subject.gaussians, view.camera, levels)
            rivals = [np.max([level.cosines(subject.embed_text(n)) for n in NEGATIVES], axis=0) for level in languages]
            for text in frame.masks:
                cosines = (level.cosines(subject.embed_text(text)) for level in languages)
                maps = [view.photo.as_stored(values.reshape(shape)) for values in map(relevancy, cosines, rivals)]
                masks[frame.view, text], found[frame.view, text] = mask_and_peaks(maps)
        return Answers(masks, found)

    def row(self, frame: LabelledFrame, text: str, prediction: Answers) -> dict[str, Any]:
        row = super().row(frame, text, prediction)
        if prediction.peaks is not None:
            found = prediction.peaks.get((frame.view, text))
            row["localised"] = found is not None and is_localised(found, frame.boxes[text])
        return row


def mask_and_peaks(levels: Sequence[Map]) -> tuple[Mask, Mask]:
    """Each comes from the level whose own map reaches highest, which needs no labels."""
    blurred = [smoothed(level) for level in levels]
    activations = [(level + blur) / 2 for level, blur in zip(levels, blurred, strict=True)]
    return activated(max(activations, key=np.max)), peaks(max(blurred, key=np.max))


LERF_2D = Relevancy(
    name="lerf-2d",
    version=1,
    summary="Threshold each frame's map of relevancy to the text, at its best level, and localise (LangSplat)",
    needs=EmbedsGaussians,
    offered_by=HasLabelledFrames,
)
