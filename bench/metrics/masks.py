"""Scores of binary masks."""

from collections.abc import Sequence

import numpy as np

from bench.scene.view import Mask


def iou(predicted: Mask, truth: Mask) -> float:
    """An empty union scores 0, as in OpenGaussian's scorer."""
    return int(np.count_nonzero(predicted & truth)) / max(int(np.count_nonzero(predicted | truth)), 1)


def iou_scores(ious: Sequence[float]) -> dict[str, float]:
    """The mean, and the shares strictly above 0.25 and 0.5."""
    values = np.array(ious)
    return {
        "miou": float(values.mean()),
        "macc25": float((values > 0.25).mean()),
        "macc50": float((values > 0.5).mean()),
    }
