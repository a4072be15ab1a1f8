"""What one camera sees of a world."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from bench.datasets.synthetic.shading import shade
from bench.datasets.synthetic.tracer import trace
from bench.datasets.synthetic.world import World
from bench.scene.camera import Camera
from bench.scene.view import Image
from bench.store.digest import digest

RENDERER_VERSION = 1
"""Raise it with any change to tracing, shading or anti-aliasing, or cached stages will outlive their images."""

_ROTATED_GRID = np.array([(1, 3), (3, -1), (-1, -3), (-3, 1)]) / 8


@dataclass(frozen=True, eq=False)
class TracedPhoto:
    """Rendered when first asked for, then kept."""

    world: World
    camera: Camera

    def read(self) -> Image:
        return self._rendering[0].copy()

    def as_stored(self, pixels: np.ndarray) -> np.ndarray:
        return pixels

    def fingerprint(self) -> str:
        return digest(RENDERER_VERSION, self.world.solids, self.world.places, self.camera)

    def labels(self) -> Int[np.ndarray, "3 height width"]:
        """What lies at each pixel's centre, as indices into the world's names."""
        return self.world.labels[:, self._rendering[1]]

    def sample(
        self, pixels: Float[np.ndarray, "n 2"]
    ) -> tuple[Int[np.ndarray, "n"], Float[np.ndarray, "n 3"], UInt8[np.ndarray, "n 3"]]:
        """The solid, the surface point and the colour seen at each position in the image."""
        hits = trace(self.world.solids, self.camera.position, self.camera.rays(pixels))
        return hits.solids, hits.positions, shade(hits, self.world.solids, self.world.places)

    @cached_property
    def _rendering(self) -> tuple[Image, Int[np.ndarray, "height width"]]:
        shape = self.camera.height, self.camera.width
        centres = np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5
        solids, _, colours = self.sample(centres.reshape(-1, 2))
        solids, image = solids.reshape(shape), colours.reshape(*shape, 3)

        # Textures are smooth, so only the outlines of solids need more than one ray.
        outlines = cv2.morphologyEx(solids, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
        _, _, colours = self.sample((centres[outlines][:, None] + _ROTATED_GRID).reshape(-1, 2))
        image[outlines] = colours.reshape(-1, len(_ROTATED_GRID), 3).mean(axis=1).round()
        return image, solids
