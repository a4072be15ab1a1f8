"""The pinhole camera."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float


@dataclass(frozen=True, eq=False)
class Camera:
    """OpenCV axes (x right, y down, z forward). As in COLMAP, the first pixel's centre is at (0.5, 0.5)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    world_to_camera: Float[np.ndarray, "4 4"]

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        return self.world_to_camera[:3, :3]

    @property
    def position(self) -> Float[np.ndarray, "3"]:
        return -self.rotation.T @ self.world_to_camera[:3, 3]

    def resized(self, width: int, height: int) -> Self:
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def within(self, max_side: int) -> Self:
        """Shrunk, if need be, until neither side exceeds `max_side`."""
        factor = min(1.0, max_side / max(self.width, self.height))
        return self.resized(max(1, round(self.width * factor)), max(1, round(self.height * factor)))

    def project(
        self, points: Float[np.ndarray, "*n 3"]
    ) -> tuple[Float[np.ndarray, "*n 2"], Float[np.ndarray, "*n"], Bool[np.ndarray, "*n"]]:
        """Each point's pixel position, its depth, and whether it falls inside the image."""
        local = points @ self.rotation.T + self.world_to_camera[:3, 3]
        depth = local[..., 2]
        pixels = local[..., :2] / np.where(depth > 0, depth, 1)[..., None] * (self.fx, self.fy) + (self.cx, self.cy)
        x, y = pixels[..., 0], pixels[..., 1]
        return pixels, depth, (depth > 0) & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)

    def rays(self, pixels: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 3"]:
        """World directions through pixel positions, scaled so that `position + depth * ray` has that depth."""
        planar = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return np.concatenate([planar, np.ones_like(planar[..., :1])], axis=-1) @ self.rotation
