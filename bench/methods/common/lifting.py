"""Each mask's mass on each Gaussian: M W, where M says which pixels a mask holds and W is the blend weights."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.tracing import tracer_for

_BAND = 65_536  # Rays whose weights are in memory at once.


@dataclass(frozen=True, eq=False)
class MaskMasses:
    """One view's blend weights, summed over pixels. The unit is the pixel, whatever the stride."""

    levels: tuple[sparse.csr_array, ...]
    """M W for each map of labels, as (masks, gaussians)."""
    seen: Float[np.ndarray, "gaussians"]
    """W'1, which counts unmasked pixels too."""


def mask_masses(
    gaussians: Gaussians,
    camera: Camera,
    labels: Int[np.ndarray, "levels height width"],
    count: int,
    stride: int = 1,
    min_weight: float = 0.0,
) -> MaskMasses:
    """From every `stride`th pixel across and down. `labels` number `count` masks, and -1 is none."""
    tracer, pixels = tracer_for(gaussians, camera), strided_pixels(camera, stride)
    pixel_area = np.float32(camera.width * camera.height / len(pixels))
    # Row 0 of each level gathers its unmasked pixels.
    rows = labels.reshape(len(labels), -1)[:, pixels] + 1 + (count + 1) * np.arange(len(labels))[:, None]
    sums = sparse.csr_array((len(labels) * (count + 1), len(gaussians)), dtype=np.float32)
    for start in range(0, len(pixels), _BAND):
        traced = tracer.weights(pixels[start : start + _BAND], min_weight=min_weight)
        held = rows[:, start : start + _BAND].T.ravel()
        entries = (np.full(len(held), pixel_area), held, np.arange(0, len(held) + 1, len(labels)))
        sums += sparse.csc_array(entries, (sums.shape[0], len(traced))).tocsr() @ traced.as_sparse(len(gaussians))
    levels = tuple(sums[first + 1 : first + 1 + count] for first in range(0, sums.shape[0], count + 1))
    return MaskMasses(levels, sums[: count + 1].sum(axis=0))


def strided_pixels(camera: Camera, stride: int) -> Int[np.ndarray, "rays"]:
    """A centred grid, numbered row by row."""
    rows, columns = (np.arange((side - 1) % stride // 2, side, stride) for side in (camera.height, camera.width))
    return (rows[:, None] * camera.width + columns).ravel()


def stride_for(camera: Camera, rays: int) -> int:
    """The least that takes no more than about so many pixels; 0 takes all."""
    return math.ceil(math.sqrt(camera.width * camera.height / rays)) if rays else 1
