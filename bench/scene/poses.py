"""Poses as files hold them: rounded, and now and then scaled."""

import numpy as np
from jaxtyping import Float

# Admits matrices that were printed with three decimals.
_TOLERANCE = 0.005


def rigid_rotation(matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "3 3"] | None:
    """The rotation that a finite `matrix` is, up to rounding and a uniform scale; None if it shears or mirrors."""
    left, stretches, right = np.linalg.svd(matrix)
    rotation = left @ right
    return rotation if stretches[2] > (1 - _TOLERANCE) * stretches[0] and np.linalg.det(rotation) > 0 else None
