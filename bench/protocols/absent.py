"""Selection by text that also asks for things which are not there, and charges for selecting anything."""

import re
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from bench.datasets.dataset import HasLabelledFrames
from bench.methods.method import SelectsByText
from bench.protocols.frames import Answers, Frames, with_masks
from bench.protocols.protocol import Score
from bench.protocols.selection import ObjectSelection

ABSENT_OBJECTS = (
    "accordion",
    "binoculars",
    "bowling pin",
    "chainsaw",
    "fire hydrant",
    "ice skate",
    "microscope",
    "parking meter",
    "saxophone",
    "sewing machine",
    "skateboard",
    "stethoscope",
    "surfboard",
    "typewriter",
    "violin",
    "wheelchair",
)
"""Well known, yet rare on tables, in kitchens and in gardens. No animal or vehicle, since scenes hold toys of those."""


@dataclass(frozen=True)
class WithAbsentObjects(ObjectSelection):
    """In the truth, an absent object is a query whose mask is empty in every frame."""

    def truth(self, dataset: HasLabelledFrames, scene: str) -> Frames | None:
        frames = super().truth(dataset, scene)
        if frames is None:
            return None
        labelled = _words(" ".join(self.queries(frames)))
        absent = [text for text in ABSENT_OBJECTS if not _words(text) & labelled]
        blanks = [np.zeros_like(next(iter(frame.masks.values()))) for frame in frames]
        return [replace(f, masks={**f.masks, **dict.fromkeys(absent, b)}) for f, b in zip(frames, blanks, strict=True)]

    def score(self, truth: Frames, prediction: Answers) -> Score:
        present = with_masks(truth)
        score, rows, unanswered = super().score(present, prediction), [], 0
        for text in (text for text in self.queries(truth) if text not in self.queries(present)):
            masks = [prediction.masks.get((frame.view, text)) for frame in truth]
            # Were a missing file an abstention, masks made for lerf-3d would pass for perfect ones.
            rows.append({"absent": text, "selected": any(mask is None or bool(mask.any()) for mask in masks)})
            unanswered += any(mask is None for mask in masks)
        rate = fmean(bool(row["selected"]) for row in rows) if rows else 0.0
        charged = {"false_selection": rate, "miou_charged": score.metrics["miou"] / (1 + rate)}
        return Score(
            score.metrics | charged, score.groups, score.rows + rows, score.counts | {"unanswered": unanswered}
        )


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.casefold())}


LERF_3D_ABSENT = WithAbsentObjects(
    name="lerf-3d-absent",
    version=1,
    summary="As lerf-3d, and also ask for a fixed list of absent objects; selecting anything for one is charged",
    needs=SelectsByText,
    offered_by=HasLabelledFrames,
)
