"""The numbers that a network reads at each point."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float

from bench.nets.checkpoints import pointcept_colours
from bench.nets.config import PointceptVersion
from bench.nets.training.cloud import Cloud
from bench.scene.gaussians import CONSTANT_TERM

_TYPICAL_LOG_SCALE = np.log(0.02)
_LOG_SCALE_RANGE = 4
"""Fitting can shrink an unseen axis without limit, and half precision cannot follow."""


@dataclass(frozen=True)
class Features:
    """In the order of their columns. Colour and then normal is what Pointcept's networks read."""

    position: bool = False
    colour: bool = False
    normal: bool = False
    shape: bool = False
    """A Gaussian's scales and rotation."""
    sh: bool = False
    height: bool = False
    release: PointceptVersion = "v1.6"
    """Whose range of colours to use."""

    def of(self, cloud: Cloud) -> Float[np.ndarray, "n channels"]:
        columns = []
        if self.position:
            columns.append(cloud.positions)
        if self.colour:
            columns.append(pointcept_colours(torch.from_numpy(cloud.colours), self.release).numpy())
        if self.normal:
            columns.append(cloud.normals)
        if self.shape:
            assert cloud.log_scales is not None
            assert cloud.axes is not None
            columns.append((cloud.log_scales - _TYPICAL_LOG_SCALE).clip(-_LOG_SCALE_RANGE, _LOG_SCALE_RANGE))
            columns += [_unsigned(cloud.axes[..., 0]), _unsigned(cloud.axes[..., 2])]
        if self.sh:
            assert cloud.sh is not None
            columns.append(2 * CONSTANT_TERM * cloud.sh.reshape(len(cloud), -1))
        if self.height:
            columns.append(cloud.positions[:, 2:])
        return np.concatenate(columns, axis=1, dtype=np.float32)


def _unsigned(axis: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 6"]:
    """The distinct entries of a a'. Unlike a quaternion, this is continuous, and the same however an axis points."""
    rows, columns = np.triu_indices(3)
    return axis[:, rows] * axis[:, columns]
