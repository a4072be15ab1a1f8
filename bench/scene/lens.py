"""Lens distortion, and its removal."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import pycolmap
from jaxtyping import Float, UInt8


@dataclass(frozen=True)
class Lens:
    """One of COLMAP's camera models, with its parameters in COLMAP's order."""

    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def undistort(
        self, pixels: UInt8[np.ndarray, "height width *channels"], interpolation: int
    ) -> UInt8[np.ndarray, "height width *channels"]:
        """As a pinhole camera of the same size, focal lengths and principal point would have seen them."""
        return cv2.remap(pixels, _source_positions(self), None, interpolation, borderMode=cv2.BORDER_REPLICATE)


# Bounded, because some captures calibrate every photograph on its own and a table takes 8 bytes a pixel.
@lru_cache(maxsize=8)
def _source_positions(lens: Lens) -> Float[np.ndarray, "height width 2"]:
    """Where each pixel of the pinhole image lies in the stored one."""
    camera = pycolmap.Camera(model=lens.model, width=lens.width, height=lens.height, params=lens.params)
    rays = np.ones((lens.width, 3))
    rays[:, 0] = (np.arange(lens.width) + 0.5 - camera.principal_point_x) / camera.focal_length_x
    table = np.empty((lens.height, lens.width, 2), np.float32)
    for row in range(lens.height):
        rays[:, 1] = (row + 0.5 - camera.principal_point_y) / camera.focal_length_y
        table[row] = camera.img_from_cam(rays) - 0.5  # OpenCV has pixel centres on whole numbers.
    return np.nan_to_num(table, copy=False)
