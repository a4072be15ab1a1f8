"""Object selection: choose Gaussians once, by text or by a click, and draw them in each labelled frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from jaxtyping import Int

from bench.datasets.dataset import HasLabelledFrames, LabelledFrame
from bench.methods.answers import checked
from bench.methods.method import Selection, SelectsByClick, SelectsByText
from bench.protocols.frames import Answers, Frames, MaskProtocol
from bench.scene.view import Mask, View

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

VISIBLE_WEIGHT = 0.5
_ALONE_ALPHA = 0.7


@dataclass(frozen=True)
class ObjectSelection(MaskProtocol):
    respects_occlusion: bool = False

    def predict(self, subject: Subject, truth: Frames) -> Answers:
        chosen = {text: self.select(subject, truth, text) for text in self.queries(truth)}
        return Answers(
            {(f.view, t): self._mask(subject, chosen[t], subject.views[f.view]) for f, t in self.pairs(truth)}
        )

    def select(self, subject: Subject, truth: Frames, text: str) -> Selection:
        return subject.model.select_by_text(subject.query(text), subject.scale)

    def _mask(self, subject: Subject, selection: Selection, view: View) -> Mask:
        checked(selection, "A selection", "b", len(subject.gaussians))
        if self.respects_occlusion:
            return view.photo.as_stored(subject.blended(selection[:, None], view.camera)[0] > VISIBLE_WEIGHT)
        return drawn_alone(subject, selection, view)


@dataclass(frozen=True)
class ClickSelection(ObjectSelection):
    """A thing is clicked in the first frame that labels it, and scored in the others."""

    def pairs(self, truth: Frames) -> Iterator[tuple[LabelledFrame, str]]:
        return ((frame, text) for frame, text in super().pairs(truth) if frame is not _clicked_frame(truth, text))

    def texts(self, truth: Frames) -> Sequence[str]:
        return ()

    def select(self, subject: Subject, truth: Frames, text: str) -> Selection:
        frame = _clicked_frame(truth, text)
        view = subject.views[frame.view]
        y, x = divmod(int(stored_pixels(view)[deepest_pixel(frame.masks[text])]), view.camera.width)
        return subject.model.select_by_click(subject.click(view.camera, x, y), subject.scale)


def drawn_alone(subject: Subject, selection: Selection, view: View) -> Mask:
    return view.photo.as_stored(subject.alpha_alone(selection, view.camera) > _ALONE_ALPHA)


def stored_pixels(view: View) -> Int[np.ndarray, "height width"]:
    """Labels lie on the stored image, and the camera sees the undistorted one: its pixel at each stored one."""
    width, height = view.camera.width, view.camera.height
    return view.photo.as_stored(np.arange(width * height).reshape(height, width))


def deepest_pixel(mask: Mask) -> tuple[int, int]:
    """The row and column farthest from the mask's edge and the image's; of several, the first in reading order."""
    depths = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    # Squared distances are whole numbers, so rounding them keeps ties from hanging on the last bit.
    return divmod(int(np.rint(depths.astype(float) ** 2).argmax()), mask.shape[1])


def _clicked_frame(truth: Frames, text: str) -> LabelledFrame:
    return next(frame for frame in truth if text in frame.masks)


SELECTION = (
    ObjectSelection(
        name="lerf-3d",
        version=1,
        summary="Select by text, draw the selection alone, cut at alpha 0.7 (OpenGaussian, TreeGaussian)",
        needs=SelectsByText,
        offered_by=HasLabelledFrames,
    ),
    ObjectSelection(
        name="lerf-3d-visible",
        version=1,
        summary="Select by text, keep pixels where the selection's blend weight in the full scene exceeds 0.5",
        needs=SelectsByText,
        offered_by=HasLabelledFrames,
        respects_occlusion=True,
    ),
    ClickSelection(
        name="click",
        version=1,
        summary="Select by a click deep inside the true mask of one frame; score the other frames as lerf-3d does",
        needs=SelectsByClick,
        offered_by=HasLabelledFrames,
    ),
)
