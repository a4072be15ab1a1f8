"""What the splat of a 3D Gaussian is at a pixel, and the gradient of that. `discs.py` is its twin for 2DGS."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bench.splat.lanes import Lanes, filled, inlined, total


class Ellipse(NamedTuple):
    """A pixel position, the conic of a dx^2 + 2 b dx dy + c dy^2, and an opacity."""

    x: float
    y: float
    a: float
    b: float
    c: float
    opacity: float


class Ellipses(NamedTuple):
    rows: Float[np.ndarray, "n 6"]


@inlined
def splat_at(splats: Ellipses, i: int) -> Ellipse:
    rows = splats.rows
    return Ellipse(rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rows[i, 4], rows[i, 5])


@inlined
def meet(splat: Ellipse, dx: Lanes, dy: Lanes) -> tuple[Lanes, ...]:
    """An ellipse has no depth of its own, so all are met at 1."""
    _, _, a, b, c, _ = splat
    return filled(a) * -0.5 * dx * dx + dy * (filled(c) * -0.5 * dy - b * dx), filled(1.0), filled(1.0)


@inlined
def no_sums(splat: Ellipse) -> tuple[Lanes, ...]:
    return filled(0.0), filled(0.0), filled(0.0)


@inlined
def add_row(splat: Ellipse, sums: tuple, hit: tuple, dy: Lanes, d_log_alpha: Lanes, d_log_depth: Lanes) -> tuple:
    """The gradient of log alpha, summed down each column with weights 1, dy and dy^2."""
    return sums[0] + d_log_alpha, sums[1] + d_log_alpha * dy, sums[2] + d_log_alpha * dy * dy


@inlined
def write_gradient(splat: Ellipse, sums: tuple, dx: Lanes, d_entries: np.ndarray, entry: int) -> None:
    _, _, a, b, c, opacity = splat
    sum_0, sum_1, sum_2 = sums
    along_x, along_y = total(sum_0 * dx), total(sum_1)
    d_entries[entry, 0], d_entries[entry, 1] = a * along_x + b * along_y, b * along_x + c * along_y
    d_entries[entry, 2], d_entries[entry, 3] = -0.5 * total(sum_0 * dx * dx), -total(sum_1 * dx)
    d_entries[entry, 4], d_entries[entry, 5] = -0.5 * total(sum_2), total(sum_0) / opacity
