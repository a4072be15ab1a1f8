"""TreeGaussian's rule for OmniSeg3D and GARField (its appendix A.4): the best of 20 thresholds, by the test labels."""

import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from jaxtyping import Float

from bench.config import Scale
from bench.datasets.dataset import HasLabelledFrames, LabelledFrame
from bench.methods.method import Click, Query
from bench.protocols.frames import Answers, Frames
from bench.protocols.protocol import Protocol
from bench.protocols.selection import ClickSelection, ObjectSelection, drawn_alone

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

RANGES: Mapping[Scale, tuple[float, float]] = {"whole": (0, 0.75), "part": (0.75, 1), "subpart": (0.95, 1)}
"""Of cosines. The paper has no subpart scale on LERF, so that range is the one that it uses on ScanNet."""
_THRESHOLDS = 20


@typing.runtime_checkable
class SelectsAtThreshold(typing.Protocol):
    def affinities(self, click: Click, scale: Scale) -> Float[np.ndarray, "gaussians"]:
        """Cosines with the click. A selection is the Gaussians above a threshold."""

    def click_for(self, query: Query, scale: Scale) -> Click: ...


@dataclass(frozen=True)
class _BeforeThreshold:
    """Answers a selection protocol's questions with affinities."""

    model: SelectsAtThreshold

    def select_by_click(self, click: Click, scale: Scale) -> Float[np.ndarray, "gaussians"]:
        return self.model.affinities(click, scale)

    def select_by_text(self, query: Query, scale: Scale) -> Float[np.ndarray, "gaussians"]:
        return self.model.affinities(self.model.click_for(query, scale), scale)


@dataclass(frozen=True, eq=False)
class _Swept(Answers):
    threshold: float = 0.0


@dataclass(frozen=True)
class BestThreshold(ObjectSelection):
    """One threshold serves all of a scene's queries: that of the highest mIoU, or the lowest of those that tie."""

    is_oracle: ClassVar[bool] = True

    def predict(self, subject: Subject, truth: Frames) -> Answers:
        asked = replace(subject, model=_BeforeThreshold(subject.model))
        affinities = {text: self.select(asked, truth, text) for text in self.queries(truth)}

        def answers(threshold: float) -> Answers:
            masks = {
                (frame.view, text): drawn_alone(subject, affinities[text] > threshold, subject.views[frame.view])
                for frame, text in self.pairs(truth)
            }
            return _Swept(masks, threshold=threshold)

        tried = map(answers, np.linspace(*RANGES[subject.scale], _THRESHOLDS).tolist())
        return max(tried, key=lambda prediction: self.score(truth, prediction).metrics["miou"])

    def row(self, frame: LabelledFrame, text: str, prediction: Answers) -> dict[str, Any]:
        chosen = {"threshold": prediction.threshold} if isinstance(prediction, _Swept) else {}
        return super().row(frame, text, prediction) | chosen


@dataclass(frozen=True)
class BestClickThreshold(BestThreshold, ClickSelection):
    pass


SWEEPS: tuple[Protocol, ...] = (
    BestThreshold(
        name="lerf-3d-best-threshold",
        version=1,
        summary="ORACLE: lerf-3d at the best of 20 thresholds for each scene, chosen on the test labels (TreeGaussian)",
        needs=SelectsAtThreshold,
        offered_by=HasLabelledFrames,
    ),
    BestClickThreshold(
        name="click-best-threshold",
        version=1,
        summary="ORACLE: click at the best of 20 thresholds for each scene, chosen on the test labels",
        needs=SelectsAtThreshold,
        offered_by=HasLabelledFrames,
    ),
)
