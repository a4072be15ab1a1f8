"""LangSplat's 2D protocol: score each pixel's blended embedding against the text, and threshold each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

import numpy as np
from jaxtyping import Float

from bench.config import SCALES, Scale
from bench.datasets.dataset import HasLabelledFrames, LabelledFrame
from bench.methods.method import EmbedsGaussians
from bench.metrics.relevancy import NEGATIVES, Map, activated, is_localised, peaks, relevancy, smoothed
from bench.protocols.frames import Answers, Frames, MaskProtocol
from bench.scene.view import Mask

if TYPE_CHECKING:
    from bench.protocols.subject import Subject


@runtime_checkable
class DecodesPixels(Protocol):
    """For language that is not linear in what the Gaussians hold, and so must be blended before it is decoded."""

    def codes(self, scale: Scale) -> Float[np.ndarray, "gaussians c"]: ...

    def cosines(self, codes: Float[np.ndarray, "n c"], texts: Float[np.ndarray, "t d"]) -> Float[np.ndarray, "n t"]:
        """Between what blended codes decode to, and unit embeddings."""


@dataclass(frozen=True)
class Relevancy(MaskProtocol):
    def texts(self, truth: Frames) -> Sequence[str]:
        return list(dict.fromkeys([*self.queries(truth), *NEGATIVES]))

    def predict(self, subject: Subject, truth: Frames) -> Answers:
        from bench.protocols.pixel_cosines import Blended, Decoded  # They need torch, which scoring files does not.

        # Finest first, as LangSplat numbers its levels, since the first wins a tie.
        scales = sorted(subject.scales or [subject.scale], key=SCALES.index, reverse=True)
        language = (Decoded if isinstance(subject.model, DecodesPixels) else Blended)(subject, scales)
        masks, found = {}, {}
        for frame in truth:
            view = subject.views[frame.view]
            shape = view.camera.height, view.camera.width
            levels = language.cosines(view.camera, np.array([*map(subject.embed_text, [*frame.masks, *NEGATIVES])]))
            rivals = [level[-len(NEGATIVES) :].max(axis=0) for level in levels]
            for index, text in enumerate(frame.masks):
                relevancies = map(relevancy, (level[index] for level in levels), rivals, strict=True)
                maps = [view.photo.as_stored(values.reshape(shape)) for values in relevancies]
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
    needs=cast(type, EmbedsGaussians | DecodesPixels),
    offered_by=HasLabelledFrames,
)
