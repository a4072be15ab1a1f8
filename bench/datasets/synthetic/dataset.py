"""The `synthetic` dataset, which needs no files."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field

from bench.config import SCALES, Config
from bench.datasets.dataset import LabelledFrame, PointTruth, Segments
from bench.datasets.synthetic.photo import TracedPhoto
from bench.datasets.synthetic.tracer import FLOOR, trace
from bench.datasets.synthetic.world import CLASS_NAMES, World
from bench.errors import look_up
from bench.scene.capture import Capture
from bench.scene.points import PointCloud
from bench.scene.view import View

_MAX_SCENES = 10_000


class SyntheticConfig(Config):
    size: Literal["tiny", "default"] = "default"
    """`tiny` has fewer toys, views, pixels and points, for tests."""
    seed: int = Field(default=0, ge=0)
    """Chooses the toys, their places and the cameras."""
    scenes: int = Field(default=1, ge=1, le=_MAX_SCENES)
    """How many scenes there are, each with its own arrangement."""
    split: Literal["train", "val"] = "val"
    """`train` has other arrangements of the same toys, for methods that learn from labelled scenes."""
    train_scenes: int = Field(default=8, ge=1, le=_MAX_SCENES)
    """How many of those there are."""
    scan: bool = False
    """Give each scene three times the points, as a scan's vertices, in place of sparse ones."""


@dataclass(frozen=True)
class _Size:
    toys: int
    views: int
    width: int
    height: int
    points: int
    labelled: tuple[int, ...]
    """Indices of views. The first view is among those that the usual split withholds."""


_SIZES = {
    "tiny": _Size(toys=4, views=12, width=128, height=96, points=2_000, labelled=(0, 5)),
    "default": _Size(toys=7, views=24, width=384, height=288, points=10_000, labelled=(0, 5, 11, 16)),
}
_MIN_QUERY_PIXELS = 12
_RAYS_PER_POINT = 5
_SCAN_DENSITY = 3
_FLOOR_POINT_WEIGHT = 0.15


class Synthetic:
    def __init__(self, config: SyntheticConfig = SyntheticConfig()) -> None:  # noqa: B008 (it is immutable)
        self.config = config
        numbers = {f"scene{i}": i for i in range(config.scenes)}
        if config.split == "train":
            numbers = {f"train{i}": _MAX_SCENES + i for i in range(config.train_scenes)}
        size = _SIZES[config.size]
        size = replace(size, points=_SCAN_DENSITY * size.points) if config.scan else size
        self._scenes = {name: _Scene(size, (config.seed, number)) for name, number in numbers.items()}

    def scene_names(self) -> list[str]:
        return list(self._scenes)

    def capture(self, scene: str) -> Capture:
        chosen = self._scene(scene)
        views = tuple(View(name, photo.camera, photo) for name, photo in chosen.photos.items())
        return Capture(scene, views, chosen.points[0], is_scan=self.config.scan)

    def normals(self, scene: str) -> Float[np.ndarray, "points 3"]:
        return self._scene(scene).normals

    def labelled_frames(self, scene: str) -> list[LabelledFrame]:
        chosen = self._scene(scene)
        views = list(chosen.photos.items())
        return [_labelled_frame(*views[index]) for index in chosen.size.labelled]

    def segments(self, scene: str, view: str) -> Segments:
        photo = look_up("view", view, self._scene(scene).photos)
        return Segments(photo.labels(), photo.world.names)

    def point_truth(self, scene: str) -> PointTruth:
        chosen = self._scene(scene)
        world, (_, solids) = chosen.world, chosen.points
        wholes, instances = np.unique(world.labels[0], return_inverse=True)
        classes = np.array([CLASS_NAMES.index(world.names[whole]) for whole in wholes])
        return PointTruth(classes[instances[solids]], CLASS_NAMES, instances[solids], stuff=(0,))

    def _scene(self, name: str) -> _Scene:
        return look_up("scene", name, self._scenes)


@dataclass(frozen=True, eq=False)
class _Scene:
    """Each piece is made when first needed, from a random stream of its own, so the order of asking has no effect."""

    size: _Size
    seed: tuple[int, int]

    @cached_property
    def world(self) -> World:
        return World.arranged(self.size.toys, self._rng(0))

    @cached_property
    def photos(self) -> dict[str, TracedPhoto]:
        cameras = self.world.orbit(self.size.views, self.size.width, self.size.height, self._rng(1))
        return {f"frame_{number:05}": TracedPhoto(self.world, camera) for number, camera in enumerate(cameras, 1)}

    @property
    def points(self) -> tuple[PointCloud, Int[np.ndarray, "points"]]:
        """Surface points, and the solid under each."""
        return self._survey[:2]

    @cached_property
    def normals(self) -> Float[np.ndarray, "points 3"]:
        *_, pixels, kept = self._survey
        cameras = (photo.camera for photo in self.photos.values())
        hits = (trace(self.world.solids, one.position, one.rays(at)) for one, at in zip(cameras, pixels, strict=True))
        return np.concatenate([hit.normals for hit in hits])[kept].astype(np.float32)

    @cached_property
    def _survey(
        self,
    ) -> tuple[PointCloud, Int[np.ndarray, "points"], Float[np.ndarray, "views rays 2"], Int[np.ndarray, "points"]]:
        """Also the rays that were cast and those that were kept. As in structure from motion, few are on the floor."""
        size, rng = self.size, self._rng(2)
        rays_per_view = _RAYS_PER_POINT * size.points // size.views
        pixels = rng.uniform(0, (size.width, size.height), (size.views, rays_per_view, 2))
        samples = map(TracedPhoto.sample, self.photos.values(), pixels, strict=True)
        solids, positions, colours = (np.concatenate(column) for column in zip(*samples, strict=True))
        weights = np.where(solids == FLOOR, _FLOOR_POINT_WEIGHT, 1)
        kept = rng.choice(len(solids), size.points, replace=False, p=weights / weights.sum())
        return PointCloud(positions[kept], colours[kept]), solids[kept], pixels, kept

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng((*self.seed, stream))


def _labelled_frame(view: str, photo: TracedPhoto) -> LabelledFrame:
    labels, world = photo.labels(), photo.world
    masks, boxes = {}, {}
    for query, scale in world.queries.items():
        mask = labels[SCALES.index(scale)] == world.names.index(query)
        rows, columns = mask.nonzero()
        if len(rows) >= _MIN_QUERY_PIXELS:
            masks[query] = mask
            boxes[query] = np.array([[columns.min(), rows.min(), columns.max(), rows.max()]], float)
    return LabelledFrame(view, masks, {query: world.queries[query] for query in masks}, boxes)
