"""Moving a cloud as a whole, so that it looks the same from a camera that moves with it."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float

from bench.nets.training.cloud import Cloud
from bench.splat.harmonics import harmonics_in_torch

Orthogonal = Float[np.ndarray, "3 3"]
"""A rotation, with or without a mirroring."""

_PROBES = np.random.default_rng(0).normal(size=(64, 3))
"""Any directions will do that tell the 16 harmonics apart."""


def rotation(axis: int, angle: float) -> Orthogonal:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[first, first] = matrix[second, second] = np.cos(angle)
    matrix[second, first], matrix[first, second] = np.sin(angle), -np.sin(angle)
    return matrix


def moved(cloud: Cloud, turn: Orthogonal, scale: float = 1) -> Cloud:
    """Turned and scaled about the origin."""
    matrix = turn.astype(np.float32)
    return replace(
        cloud,
        positions=cloud.positions @ matrix.T * np.float32(scale),
        normals=cloud.normals @ matrix.T,
        axes=None if cloud.axes is None else matrix @ cloud.axes,
        log_scales=None if cloud.log_scales is None else cloud.log_scales + np.float32(np.log(scale)),
        sh=None if cloud.sh is None else _harmonic_matrix(turn, cloud.sh.shape[1]) @ cloud.sh,
    )


def centred(cloud: Cloud, on_floor: bool = True) -> Cloud:
    """With the middle of its plan at the origin and, if `on_floor`, its lowest point at height zero."""
    low, high = cloud.positions.min(axis=0), cloud.positions.max(axis=0)
    origin = np.append((low + high)[:2] / 2, low[2] * on_floor)
    return replace(cloud, positions=(cloud.positions - origin).astype(np.float32))


def _harmonic_matrix(turn: Orthogonal, terms: int) -> Float[np.ndarray, "terms terms"]:
    """The new coefficients must give along `turn @ d` what the old gave along d. Each degree is closed under turns
    and mirrorings, so that linear system has an exact solution."""
    return np.linalg.lstsq(_basis(_PROBES @ turn.T, terms), _basis(_PROBES, terms))[0].astype(np.float32)


def _basis(directions: Float[np.ndarray, "n 3"], terms: int) -> Float[np.ndarray, "n terms"]:
    one_hot = torch.eye(terms, dtype=torch.float64).expand(len(directions), -1, -1)
    return harmonics_in_torch(one_hot, torch.from_numpy(directions)).numpy()
