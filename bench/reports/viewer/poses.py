"""Between a capture's cameras and a camera that orbits."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from bench.scene.camera import Camera

Vector = Float[np.ndarray, "3"]

_TIE_BREAK = 0.01
_CLICK_FOCAL = 1000  # pixels, about that of a window


class Orbit(NamedTuple):
    position: Vector
    centre: Vector
    field_of_view: float
    """Vertical, in radians."""


def orbit_from(camera: Camera) -> Orbit:
    """It turns about the point one unit ahead, which is the capture's usual viewing distance."""
    return Orbit(camera.position, camera.position + camera.rotation[2], 2 * np.arctan(camera.height / 2 / camera.fy))


def up_direction(cameras: Collection[Camera]) -> Vector:
    """People tilt a camera but seldom roll it, so up is square to every image's rows.

    Where the rows are all parallel, the images' own up decides.
    """
    rights, downs = (np.array([camera.rotation[axis] for camera in cameras]) for axis in (0, 1))
    up = np.linalg.eigh(rights.T @ rights - _TIE_BREAK * downs.T @ downs)[1][:, 0]
    return up if up @ downs.sum(axis=0) < 0 else -up


def camera_along(origin: Vector, direction: Vector) -> Camera:
    """Its one pixel looks along the ray, so a click draws nothing else of the scene."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.align_vectors([0, 0, 1], direction)[0].as_matrix()
    pose[:3, 3] = -pose[:3, :3] @ origin
    return Camera(1, 1, _CLICK_FOCAL, _CLICK_FOCAL, 0.5, 0.5, pose)
