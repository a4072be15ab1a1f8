"""A seeded arrangement of toys, and the cameras that circle it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from bench.config import SCALES, Scale
from bench.datasets.synthetic.solids import packed
from bench.datasets.synthetic.toys import EXTRAS, STAPLES
from bench.scene.camera import Camera

CLASS_NAMES = ("floor", *(toy.name for toy in (*STAPLES, *EXTRAS)))

_SPACING = 1.4
"""Between neighbouring toys, which reach at most 0.66 from where they stand."""
_JITTER = 0.025
_LARGEST_RING = 6


@dataclass(frozen=True, eq=False)
class World:
    solids: np.ndarray
    places: Float[np.ndarray, "toys 3"]
    names: tuple[str, ...]
    """Of the floor and of every toy, part and subpart."""
    labels: Int[np.ndarray, "3 solids+1"]
    """Each solid's index into `names` at each scale. The floor's comes last, where the tracer's -1 finds it."""
    queries: dict[str, Scale]

    @classmethod
    def arranged(cls, toy_count: int, rng: np.random.Generator) -> Self:
        toys = [*STAPLES, *(EXTRAS[index] for index in rng.permutation(len(EXTRAS)))][:toy_count]
        places = rng.permutation(_places(toy_count)) + rng.uniform(-_JITTER, _JITTER, (toy_count, 3)) * (1, 1, 0)
        headings = rng.uniform(0, 2 * np.pi, toy_count)

        solids, labels = [], []
        indices = {CLASS_NAMES[0]: 0}
        queries: dict[str, Scale] = {}
        for toy, place, heading in zip(toys, places, headings, strict=True):
            for solid, owners in toy.solids():
                solids.append(solid.placed(place, heading))
                path = [indices.setdefault(owner.name, len(indices)) for owner in owners]
                labels.append(path + path[-1:] * (len(SCALES) - len(path)))
                queries |= {owner.name: scale for owner, scale in zip(owners, SCALES, strict=False) if owner.is_query}
        return cls(packed(solids), places, tuple(indices), np.array([*labels, [0] * len(SCALES)]).T, queries)

    def orbit(self, views: int, width: int, height: int, rng: np.random.Generator) -> list[Camera]:
        """Once round, rising and falling twice, always looking down steeply enough for the floor to fill the frame."""
        distance = 3.3 * (np.linalg.norm(self.places, axis=1).max() + 0.65)
        start, phase = rng.uniform(0, 2 * np.pi, 2)
        turns = np.linspace(0, 2 * np.pi, views, endpoint=False)
        elevations = np.radians(41 + 8 * np.sin(2 * turns + phase))
        focal = 1.5 * width
        poses = (_pose(start + turn, elevation, distance) for turn, elevation in zip(turns, elevations, strict=True))
        return [Camera(width, height, focal, focal, width / 2, height / 2, pose) for pose in poses]


def _places(count: int) -> Float[np.ndarray, "count 3"]:
    """A ring, and its centre if the ring is full."""
    on_ring = min(count, _LARGEST_RING)
    angles = np.linspace(0, 2 * np.pi, on_ring, endpoint=False)
    places = np.zeros((count, 3))
    places[:on_ring, :2] = np.stack([np.cos(angles), np.sin(angles)], 1) * _SPACING / (2 * np.sin(np.pi / on_ring))
    return places


def _pose(azimuth: float, elevation: float, distance: float) -> Float[np.ndarray, "4 4"]:
    forward = -np.array([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    position = np.array([0, 0, 0.3]) - distance * forward
    pose = np.eye(4)
    pose[:3, :3] = right, np.cross(forward, right), forward
    pose[:3, 3] = -pose[:3, :3] @ position
    return pose
