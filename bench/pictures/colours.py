"""Colours for clusters and features, in [0, 1]."""

import cv2
import numpy as np
from jaxtyping import Float, Int

_GOLDEN = (5**0.5 - 1) / 2


def cluster_colours(clusters: Int[np.ndarray, "*n"]) -> Float[np.ndarray, "*n 3"]:
    """Consecutive numbers get far-apart hues; -1 is black."""
    numbers = np.arange(clusters.max(initial=0) + 1)
    hsv = np.stack([360 * (numbers * _GOLDEN % 1), 0.45 + 0.25 * (numbers % 3), 1 - 0.15 * (numbers // 3 % 4)], axis=1)
    palette = cv2.cvtColor(hsv[None].astype(np.float32), cv2.COLOR_HSV2RGB)[0]
    return np.vstack([palette, np.zeros((1, 3), np.float32)])[clusters]


def feature_colours(features: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n 3"]:
    """The first three principal components."""
    centred = np.pad(features - features.mean(axis=0), ((0, 0), (0, 2)))
    components = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -3:]
    low, high = np.percentile(components, [1, 99], axis=0)
    return ((components - low) / (high - low + 1e-9)).clip(0, 1).astype(np.float32)
