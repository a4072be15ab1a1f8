"""Cameras from the matrices that scans come with."""

import numpy as np
from jaxtyping import Float

from bench.errors import InputError
from bench.scene.camera import Camera
from bench.scene.photos import Size
from bench.scene.poses import rigid_inverse


def pinhole_camera(
    where: str, size: Size, intrinsics: Float[np.ndarray, "3 3"], camera_to_world: Float[np.ndarray, "4 4"]
) -> Camera:
    """The camera of the frame that `where` names, whose pose is finite."""
    (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
    width, height = size
    # Exporters shrink images and leave the calibration as it was. A principal point far off centre betrays that.
    if not (
        0 < fx < np.inf and 0 < fy < np.inf and 0.4 * width < cx < 0.6 * width and 0.4 * height < cy < 0.6 * height
    ):
        raise InputError(
            f"{where} is {width}x{height} pixels, which does not fit its calibration (focal length {fx:g}, principal "
            f"point {cx:g}, {cy:g}). Use images of the original size, or rescale the intrinsics to match."
        )
    if (pose := rigid_inverse(camera_to_world)) is None:
        raise InputError(f"{where} has a pose that mirrors, shears or is transposed. Copy or export it again.")
    return Camera(width, height, fx, fy, cx, cy, pose)
