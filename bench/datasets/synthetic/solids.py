"""The few shapes that every toy is built from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import numpy as np
from jaxtyping import Float

Vector = tuple[float, float, float]


class Shape(IntEnum):
    """Each is centred on the origin, and reads the three numbers of a solid's `size` in its own way."""

    ELLIPSOID = 0  # radii
    BOX = 1  # half sides
    CONE = 2  # bottom radius, top radius, half height
    TUBE = 3  # the side of that cone alone; with no height, a ring


@dataclass(frozen=True, eq=False)
class Solid:
    """All that lies within `rounding` of a shape."""

    shape: Shape
    colour: Vector
    centre: Float[np.ndarray, "3"]
    size: Vector
    rounding: float = 0.0
    axes: Float[np.ndarray, "3 3"] = field(default_factory=lambda: np.eye(3))
    """The rows are the shape's own x, y and z."""

    @property
    def extent(self) -> Float[np.ndarray, "3"]:
        """The half sides of its bounding box, along its own axes."""
        radius = max(self.size[:2])
        return np.add((radius, radius, self.size[2]) if self.shape >= Shape.CONE else self.size, self.rounding)

    def tipped(self, degrees: float) -> Self:
        """Turned on the spot about the x axis."""
        return replace(self, axes=self.axes @ _turn(np.radians(degrees), 1, 2))

    def placed(self, position: Float[np.ndarray, "3"], heading: float) -> Self:
        """Turned about the z axis by `heading` radians, then moved."""
        turn = _turn(heading, 0, 1)
        return replace(self, centre=self.centre @ turn + position, axes=self.axes @ turn)


def ellipsoid(colour: Vector, centre: Vector, radii: Vector) -> Solid:
    return Solid(Shape.ELLIPSOID, colour, np.array(centre), radii)


def ball(colour: Vector, centre: Vector, radius: float) -> Solid:
    return ellipsoid(colour, centre, (radius, radius, radius))


def box(colour: Vector, centre: Vector, half_sides: Vector, rounding: float = 0.02) -> Solid:
    return Solid(Shape.BOX, colour, np.array(centre), half_sides, rounding)


def cone(colour: Vector, heights: tuple[float, float], radii: tuple[float, float], rounding: float = 0.01) -> Solid:
    """Upright on the z axis, with a radius at each of its two heights."""
    bottom, top = heights
    return Solid(Shape.CONE, colour, np.array([0, 0, (bottom + top) / 2]), (*radii, (top - bottom) / 2), rounding)


def tube(colour: Vector, heights: tuple[float, float], radii: tuple[float, float], thickness: float) -> Solid:
    return replace(cone(colour, heights, radii, thickness / 2), shape=Shape.TUBE)


def ring(colour: Vector, centre: Vector, radius: float, thickness: float) -> Solid:
    return Solid(Shape.TUBE, colour, np.array(centre), (radius, radius, 0), thickness / 2)


_RECORD = np.dtype(
    [
        ("form", "i8"),
        ("colour", "f8", 3),
        ("centre", "f8", 3),
        ("size", "f8", 3),
        ("rounding", "f8"),
        ("axes", "f8", (3, 3)),
        ("extent", "f8", 3),
    ]
)


def packed(solids: Sequence[Solid]) -> np.ndarray:
    """As an array of records, which compiled code can read."""
    return np.array([(s.shape, s.colour, s.centre, s.size, s.rounding, s.axes, s.extent) for s in solids], _RECORD)


def _turn(angle: float, start: int, end: int) -> Float[np.ndarray, "3 3"]:
    """The matrix that turns row vectors from axis `start` towards axis `end`."""
    matrix = np.eye(3)
    matrix[np.ix_([start, end], [start, end])] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return matrix
