"""From a map of relevancy to a mask and a location, by LangSplat's rules."""

import cv2
import numpy as np
from jaxtyping import Float

from bench.scene.view import Mask

Map = Float[np.ndarray, "height width"]

NEGATIVES = ("object", "things", "stuff", "texture")

_TEMPERATURE = 10
_SMOOTHING = 30  # pixels
_VOTE = 7  # pixels
_THRESHOLD = 0.7


def relevancy(cosine: Float[np.ndarray, "*n"], best_negative: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    """The least, over the negative texts, of the two-way softmax between the query and the negative."""
    return 1 / (1 + np.exp(_TEMPERATURE * (best_negative - cosine)))


def smoothed(values: Map) -> Map:
    """Summed in double precision and then rounded, so that the pixels of a plateau tie."""
    return cv2.blur(values.astype(np.float64), (_SMOOTHING, _SMOOTHING)).astype(np.float32)


def activated(activation: Map) -> Mask:
    """What lies in the top 30% of the map's own range, after a vote among neighbours."""
    low, high = activation.min(), activation.max()
    return majority((activation - low) / (high - low + 1e-9) > _THRESHOLD)


def majority(mask: Mask) -> Mask:
    """Windows are cut at the borders, the last row and column have no vote, and a tie is lost."""
    votes = np.where(mask, np.float32(1), np.float32(-1))
    votes[-1], votes[:, -1] = 0, 0
    return cv2.boxFilter(votes, -1, (_VOTE, _VOTE), normalize=False, borderType=cv2.BORDER_CONSTANT) > 0


def peaks(values: Map) -> Mask:
    """Every pixel that attains the maximum. A flat map has none, or it would find everything."""
    return (values == values.max()) & (values > values.min())


def is_localised(found: Mask, boxes: Float[np.ndarray, "boxes 4"]) -> bool:
    """Whether any pixel lies in any box (x0, y0, x1, y1), edges included."""
    pixels = np.argwhere(found)[:, ::-1]
    corners = np.sort(boxes.reshape(-1, 2, 2), axis=1)
    return any(((pixels >= low) & (pixels <= high)).all(axis=1).any() for low, high in corners)
