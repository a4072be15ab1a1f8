"""Lens distortion, and its removal."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import pycolmap
from jaxtyping import Float, Int, UInt8


@dataclass(frozen=True)
class Lens:
    """One of COLMAP's camera models, with its parameters in COLMAP's order."""

    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def undistort(self, pixels: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "height width 3"]:
        """As a pinhole camera of the same size, focal lengths and principal point would have seen them."""
        return cv2.remap(pixels, _source_positions(self), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def distort(self, pixels: np.ndarray) -> np.ndarray:
        """The reverse, by nearest pixel, so that it suits masks and indices."""
        rows, columns = _pinhole_pixels(self)
        return pixels[rows, columns]


# Bounded, because some captures calibrate every photograph on its own and a table takes 8 bytes a pixel.
@lru_cache(maxsize=8)
def _source_positions(lens: Lens) -> Float[np.ndarray, "height width 2"]:
    """Where each pixel of the pinhole image lies in the stored one."""
    camera = _camera(lens)
    rays = np.ones((lens.width, 3))
    rays[:, 0] = (np.arange(lens.width) + 0.5 - camera.principal_point_x) / camera.focal_length_x
    table = np.empty((lens.height, lens.width, 2), np.float32)
    for row in range(lens.height):
        rays[:, 1] = (row + 0.5 - camera.principal_point_y) / camera.focal_length_y
        table[row] = camera.img_from_cam(rays) - 0.5  # OpenCV has pixel centres on whole numbers.
    return np.nan_to_num(table, copy=False)


@lru_cache(maxsize=8)
def _pinhole_pixels(lens: Lens) -> Int[np.ndarray, "2 height width"]:
    """The row and column of the pinhole image that is nearest to each pixel of the stored one."""
    camera = _camera(lens)
    centres = np.indices((lens.height, lens.width))[::-1].reshape(2, -1).T + 0.5
    focal, principal = camera.calibration_matrix().diagonal()[:2], camera.calibration_matrix()[:2, 2]
    positions = np.nan_to_num(camera.cam_from_img(centres) * focal + principal)
    nearest = positions.clip(0, (lens.width - 1, lens.height - 1)).astype(np.int32)
    return nearest.T[::-1].reshape(2, lens.height, lens.width)


def _camera(lens: Lens) -> pycolmap.Camera:
    return pycolmap.Camera(model=lens.model, width=lens.width, height=lens.height, params=lens.params)
