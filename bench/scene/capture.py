"""Posed images of one scene, with nothing of its truth."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from bench.scene.camera import Camera
from bench.scene.points import PointCloud
from bench.scene.view import View
from bench.store.digest import digest


@dataclass(frozen=True, eq=False)
class Frame:
    """Where a capture's coordinates lie in those of its files: stored = origin + unit * ours."""

    origin: Float[np.ndarray, "3"] = field(default_factory=lambda: np.zeros(3))
    unit: float = 1.0

    def from_stored(self, positions: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return (positions - self.origin) / self.unit

    def to_stored(self, positions: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 3"]:
        return self.origin + self.unit * positions


@dataclass(frozen=True, eq=False)
class Capture:
    name: str
    views: tuple[View, ...]
    """In capture order, which is the natural order of their names."""
    points: PointCloud
    """Sparse points from structure from motion (perhaps none), or a scan's vertices."""
    is_scan: bool = False
    """Whether `points` are a scan's vertices, which Gaussians keep as their centres, one each and in order."""
    dropped_views: int = 0
    """Frames left out because tracking had lost their pose."""
    frame: Frame = field(default_factory=Frame)

    def fingerprint(self) -> str:
        views = [(view.name, view.camera, view.photo.fingerprint()) for view in self.views]
        return digest(views, self.points, self.is_scan)

    def split(self, hold_out_every: int) -> tuple[Self, tuple[View, ...]]:
        """The capture without every n-th view, counting from the first, and those views. 0 holds none out."""
        held_out = self.views[::hold_out_every] if hold_out_every else ()
        return replace(self, views=tuple(view for view in self.views if view not in held_out)), held_out

    def normalised(self) -> Self:
        """Centred on its cameras, with their usual distance from what they see as the unit of length.

        Every length downstream is in this unit, so no constant depends on the scale or origin of users' files,
        and geo-referenced coordinates survive single precision.
        """
        positions = np.array([view.camera.position for view in self.views])
        origin = positions.mean(axis=0)
        spread = float(np.linalg.norm(positions - origin, axis=1).max())
        step = Frame(origin, self._viewing_distance() or spread or 1.0)
        return replace(
            self,
            views=tuple(replace(view, camera=_moved(view.camera, step)) for view in self.views),
            points=replace(self.points, positions=step.from_stored(self.points.positions)),
            frame=Frame(self.frame.to_stored(origin), self.frame.unit * step.unit),
        )

    def _viewing_distance(self) -> float | None:
        sample = self.points.positions[:: max(1, len(self.points) // 5000)]
        projections = (view.camera.project(sample) for view in self.views)
        medians = [np.median(depth[inside]) for _, depth, inside in projections if inside.any()]
        return float(np.median(medians)) if medians else None


def _moved(camera: Camera, frame: Frame) -> Camera:
    pose = camera.world_to_camera.copy()
    pose[:3, 3] = -camera.rotation @ frame.from_stored(camera.position)
    return replace(camera, world_to_camera=pose)
