"""Pointcept's augmentation of indoor scans, extended to Gaussians."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.random import Generator
from scipy import ndimage

from bench.nets.training.cloud import Cloud
from bench.nets.training.config import AugmentationConfig
from bench.nets.training.motion import Orthogonal, centred, moved, rotation
from bench.scene.gaussians import CONSTANT_TERM

_KEPT_BY_DROPOUT = 0.8
_MAX_JITTER = 4
"""In standard deviations."""
_WARPS = ((0.2, 0.4), (0.8, 1.6))
"""The spacing and the size of each elastic distortion, in metres."""
_COLOUR_CHANCE = 0.95
_SCARCE_LABELS = 0.05


def augmented(cloud: Cloud, config: AugmentationConfig, rng: Generator) -> Cloud:
    if rng.random() < config.dropout:
        kept = rng.permutation(len(cloud)) < _KEPT_BY_DROPOUT * len(cloud)
        cloud = cloud[kept | scarce_labels(cloud)]
    cloud = moved(centred(cloud), random_turn(config, rng), 1 + rng.uniform(-config.scale, config.scale))
    # What follows stands for sensor noise and other shapes of furniture. As upstream, it moves only the centres.
    noise = rng.standard_normal(cloud.positions.shape, np.float32).clip(-_MAX_JITTER, _MAX_JITTER)
    positions = cloud.positions + config.jitter * noise
    if rng.random() < config.elastic:
        for spacing, size in _WARPS:
            positions = positions + size * _smooth_noise(positions, spacing, rng)
    return _random_colours(replace(cloud, positions=positions), config, rng)


def scarce_labels(cloud: Cloud) -> Bool[np.ndarray, "n"]:
    """The labelled points, if they are so few that neither dropout nor sampling may lose them."""
    assert cloud.classes is not None
    labelled = cloud.classes >= 0
    return labelled & (labelled.mean() < _SCARCE_LABELS)


def random_turn(config: AugmentationConfig, rng: Generator) -> Orthogonal:
    turn = np.eye(3)
    for axis, limit in ((2, config.turn), (0, config.tilt), (1, config.tilt)):
        if rng.random() < 0.5:
            turn = rotation(axis, np.radians(rng.uniform(-limit, limit))) @ turn
    return np.diag([*np.where(rng.random(2) < config.mirror, -1, 1), 1]) @ turn


def recoloured(cloud: Cloud, gain: Float[np.ndarray, "3"], offset: Float[np.ndarray, "#n 3"]) -> Cloud:
    """Every colour becomes gain x colour + offset, those that the harmonics give too, or they would undo the change."""
    sh = cloud.sh
    if sh is not None:
        sh = (sh * gain).astype(np.float32)
        sh[:, 0] += (offset + (gain - 1) / 2) / CONSTANT_TERM  # Harmonics describe a colour's distance from 0.5.
    return replace(cloud, colours=(cloud.colours * gain + offset).clip(0, 1).astype(np.float32), sh=sh)


def cropped(positions: Float[np.ndarray, "n 3"], points: int, rng: Generator) -> Int[np.ndarray, "kept"]:
    """The indices of the points nearest to a random one."""
    if len(positions) <= points:
        return np.arange(len(positions))
    offsets = positions - rng.choice(positions)
    return np.sort(np.argpartition(np.vecdot(offsets, offsets), points)[:points])


def _random_colours(cloud: Cloud, config: AugmentationConfig, rng: Generator) -> Cloud:
    gain, offset = np.ones(3), np.zeros((1, 3))
    if rng.random() < config.contrast:
        low, span = cloud.colours.min(axis=0), np.ptp(cloud.colours, axis=0)
        blend, span = rng.random() * (span > 0), np.where(span > 0, span, 1)
        gain, offset = 1 - blend + blend / span, offset - blend * low / span
    if rng.random() < _COLOUR_CHANCE:
        offset = offset + rng.uniform(-config.colour_shift, config.colour_shift, 3)
    if rng.random() < _COLOUR_CHANCE:
        offset = offset + config.colour_noise * rng.standard_normal(cloud.colours.shape, np.float32)
    return recoloured(cloud, gain, offset)


def _smooth_noise(positions: Float[np.ndarray, "n 3"], spacing: float, rng: Generator) -> Float[np.ndarray, "n 3"]:
    places = (positions - positions.min(axis=0)).T / spacing + 1
    field = rng.standard_normal((3, *places.max(axis=1).astype(int) + 2), np.float32)
    for _ in range(2):
        field = ndimage.uniform_filter(field, (1, 3, 3, 3), mode="constant")
    return np.stack([ndimage.map_coordinates(component, places, order=1) for component in field], axis=1)
