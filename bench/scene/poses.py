"""Poses as files hold them: rounded, and now and then scaled."""

import numpy as np
from jaxtyping import Float

# Admits matrices that were printed with three decimals.
_TOLERANCE = 0.005


def rigid_inverse(pose: Float[np.ndarray, "rows 4"]) -> Float[np.ndarray, "4 4"] | None:
    """A finite `pose` inverted, rid of rounding and uniform scale; None if it shears, mirrors or is transposed."""
    left, stretches, right = np.linalg.svd(pose[:3, :3])
    rotation = left @ right
    is_rotation = stretches[2] > (1 - _TOLERANCE) * stretches[0] and np.linalg.det(rotation) > 0
    if not (is_rotation and np.allclose(pose[3:, :3], 0, atol=1e-4)):
        return None
    inverse = np.eye(4)
    inverse[:3, :3] = rotation.T
    inverse[:3, 3] = -rotation.T @ pose[:3, 3]
    return inverse
