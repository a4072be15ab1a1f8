"""A posed image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from bench.scene.camera import Camera

Image = UInt8[np.ndarray, "height width 3"]
Mask = Bool[np.ndarray, "height width"]


class Photo(Protocol):
    """Where a view's pixels come from. Nothing is decoded until it is asked for."""

    def read(self) -> Image:
        """RGB, free of lens distortion."""

    def as_stored(self, pixels: np.ndarray) -> np.ndarray:
        """Move an array of pixels from where `read` has them to where the file, and so its labels, have them."""

    def fingerprint(self) -> str:
        """A hash that changes whenever `read` would return something else."""


@dataclass(frozen=True, eq=False)
class View:
    name: str
    """The image's name without its extension, unique within its capture."""
    camera: Camera
    photo: Photo

    def image(self, camera: Camera | None = None) -> Image:
        """The pixels, at the size of `camera` if a resized one is given."""
        camera = camera or self.camera
        return cv2.resize(self.photo.read(), (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def evenly_spaced[T](items: Sequence[T], limit: int) -> list[T]:
    """At most `limit` of them, in order; a limit of 0 takes all."""
    count = min(limit or len(items), len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
