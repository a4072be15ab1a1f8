"""Gaussians as a file holds them, and what becomes of its infinities and NaNs."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from bench.errors import InputError
from bench.progress import note
from bench.scene.capture import Frame
from bench.scene.gaussians import Gaussians

NO_EXTENT = -25.0
"""The log scale that stands for zero, such as a disc's thickness."""
_OPAQUE = 20.0  # A logit whose sigmoid is 1 in single precision.
_LARGEST = 1e18  # Of a number whose square is finite in single precision.
_TOLERATED_SHARE = 0.1


class StoredGaussians(NamedTuple):
    """The fields of `Gaussians`, in the file's coordinates and perhaps not finite."""

    means: Float[np.ndarray, "n 3"]
    log_scales: Float[np.ndarray, "n axes"]
    rotations: Float[np.ndarray, "n 4"]
    opacity_logits: Float[np.ndarray, "n"]
    sh: Float[np.ndarray, "n coefficients 3"]

    def mended(self, path: Path) -> StoredGaussians:
        """Viewers skip a broken Gaussian. Here it turns transparent, so that the n-th is still the file's n-th."""
        if not len(self.means):
            raise InputError(f"{path} holds no Gaussians. Export it again.")
        logits = np.nan_to_num(self.opacity_logits, nan=np.nan, posinf=_OPAQUE, neginf=-_OPAQUE)
        log_scales = np.where(np.isneginf(self.log_scales), NO_EXTENT, self.log_scales)
        placed = _in_range(self.means)
        whole = placed & _in_range(logits) & _in_range(self.sh) & _in_range(self.rotations) & self.rotations.any(axis=1)
        whole &= _in_range(log_scales) & (log_scales < math.log(_LARGEST)).all(axis=1)
        if (broken := np.count_nonzero(~whole)) > _TOLERATED_SHARE * len(whole):
            raise InputError(
                f"{path} has NaN, absurd values or a rotation of all zeros in {broken} of its {len(whole)} Gaussians, "
                f"first in Gaussian {whole.argmin()}. It is damaged or its training diverged: copy or train it again."
            )
        if broken:
            note(f"{broken} of the {len(whole)} Gaussians of {path} have NaN or absurd values, and are not drawn.")
        if log_scales.shape[1] == 3 and (log_scales[whole, 2] == NO_EXTENT).all():
            log_scales = log_scales[:, :2]
        return StoredGaussians(
            means=np.where(placed[:, None], self.means, self.means[whole.argmax()]),
            log_scales=np.where(whole[:, None], log_scales, log_scales[whole.argmax()]),
            rotations=np.where(whole[:, None], self.rotations, np.array([1, 0, 0, 0], np.float32)),
            opacity_logits=np.where(whole, logits, -_OPAQUE),
            sh=np.where(whole[:, None, None], self.sh, 0),
        )

    def within(self, frame: Frame) -> Gaussians:
        moved = self._replace(means=frame.from_stored(self.means), log_scales=self.log_scales - math.log(frame.unit))
        return Gaussians(*(torch.from_numpy(np.ascontiguousarray(field, np.float32)) for field in moved))


def harmonics(
    constant: Float[np.ndarray, "n 3"], rest: Float[np.ndarray, "n rest"]
) -> Float[np.ndarray, "n coefficients 3"]:
    """Files list all of red's higher coefficients, then green's, then blue's."""
    by_channel = rest.reshape(len(rest), 3, rest.shape[1] // 3)
    return np.concatenate([constant[:, None], by_channel.transpose(0, 2, 1)], axis=1, dtype=np.float32)


def _in_range(field: np.ndarray) -> np.ndarray:
    return (np.abs(field) < _LARGEST).reshape(len(field), -1).all(axis=1)
