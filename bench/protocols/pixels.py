"""The blend weights of a whole view, in bounded memory."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy import sparse

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.tracing import tracer_for

_BAND = 16_384  # pixels


def weight_bands(gaussians: Gaussians, camera: Camera) -> Iterator[Float[sparse.csr_array, "pixels gaussians"]]:
    """The blend weights of every pixel, a few rows of the image at a time."""
    tracer, pixels = tracer_for(gaussians, camera), np.arange(camera.width * camera.height)
    for start in range(0, len(pixels), _BAND):
        yield tracer.weights(pixels[start : start + _BAND]).as_sparse(len(gaussians))
