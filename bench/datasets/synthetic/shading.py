"""Colours surfaces. Nothing depends on the viewpoint, so a point has the same colour in every image."""

import math

import numpy as np
from jaxtyping import Float, UInt8
from numba import njit

from bench.datasets.synthetic.tracer import FLOOR, Hits

_FLOOR_COLOUR = (0.62, 0.6, 0.56)
_SUN = (0.48, -0.36, 0.8)
_SHADOW_RADIUS = 0.7
_LATTICE = 32
_NOISE = np.random.default_rng(0).uniform(-1, 1, (_LATTICE,) * 3)

_compiled = njit(cache=True, nogil=True, error_model="numpy")


def shade(hits: Hits, solids: np.ndarray, places: Float[np.ndarray, "toys 3"]) -> UInt8[np.ndarray, "rays 3"]:
    """RGB. `places` are where the toys stand, and darken the floor."""
    return _shade(hits.solids == FLOOR, *hits, np.ascontiguousarray(solids["colour"]), places, _NOISE)


@_compiled
def _shade(
    on_floor: np.ndarray,
    solids: np.ndarray,
    positions: np.ndarray,
    normals: np.ndarray,
    palette: np.ndarray,
    places: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    colours = np.empty(positions.shape, np.uint8)
    for ray in range(len(positions)):
        x, y, z = positions[ray, 0], positions[ray, 1], positions[ray, 2]
        if on_floor[ray]:
            # Mottled, with no edges that a segmenter could take for the outlines of things.
            cloud = _value_noise(noise, 1.7 * (x + y), 1.7 * (x - y), 0.0)
            light = (1 + 0.09 * cloud + 0.08 * _value_noise(noise, 9 * x, 9 * y, 9.0)) * _unshadowed(x, y, places)
            for channel in range(3):
                colours[ray, channel] = _byte(_FLOOR_COLOUR[channel] * light + 0.015 * cloud * (channel - 1))
        else:
            sun = normals[ray, 0] * _SUN[0] + normals[ray, 1] * _SUN[1] + normals[ray, 2] * _SUN[2]
            light = (0.76 + 0.24 * sun) * (1 + 0.05 * _value_noise(noise, 14 * x, 14 * y, 14 * z))
            for channel in range(3):
                colours[ray, channel] = _byte(palette[solids[ray], channel] * light)
    return colours


@_compiled
def _unshadowed(x: float, y: float, places: np.ndarray) -> float:
    light = 1.0
    for toy in range(len(places)):
        nearness = max(1 - ((x - places[toy, 0]) ** 2 + (y - places[toy, 1]) ** 2) / _SHADOW_RADIUS**2, 0.0)
        light *= 1 - 0.4 * nearness**2
    return light


@_compiled
def _value_noise(noise: np.ndarray, x: float, y: float, z: float) -> float:
    """Trilinear interpolation in a lattice that repeats."""
    i, j, k = math.floor(x), math.floor(y), math.floor(z)
    value = 0.0
    for a, u in ((i, i + 1 - x), (i + 1, x - i)):
        for b, v in ((j, j + 1 - y), (j + 1, y - j)):
            for c, w in ((k, k + 1 - z), (k + 1, z - k)):
                value += u * v * w * noise[a % _LATTICE, b % _LATTICE, c % _LATTICE]
    return value


@_compiled
def _byte(intensity: float) -> int:
    return int(255 * min(intensity, 1.0) + 0.5)
