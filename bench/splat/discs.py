"""Where a pixel's ray meets the disc of a 2D Gaussian (Huang et al., 2024), and the gradient of that."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bench.splat.constants import FILTER_VARIANCE, NEAR
from bench.splat.lanes import Lanes, filled, inlined, total, where

_HORIZON = 1e-6  # A smaller w is a ray that all but misses the disc's plane, or meets it behind the camera.


class Disc(NamedTuple):
    """A homography from offsets (dx, dy) about the pixel position of the centre, whose depth is z.

    With w = 1 + wx dx + wy dy, the ray meets the disc at depth z / w, and at u = (ux dx + uy dy) / w and
    v = (vx dx + vy dy) / w standard deviations along its axes.
    """

    x: float
    y: float
    ux: float
    uy: float
    vx: float
    vy: float
    wx: float
    wy: float
    z: float
    opacity: float


class Discs(NamedTuple):
    rows: Float[np.ndarray, "n 10"]


@inlined
def splat_at(splats: Discs, i: int) -> Disc:
    s = splats.rows
    return Disc(s[i, 0], s[i, 1], s[i, 2], s[i, 3], s[i, 4], s[i, 5], s[i, 6], s[i, 7], s[i, 8], s[i, 9])


@inlined
def meet(splat: Disc, dx: Lanes, dy: Lanes) -> tuple[Lanes, ...]:
    """The low-pass filter takes over, at the centre's depth, wherever it is denser than the disc."""
    u, v, w = splat.ux * dx + splat.uy * dy, splat.vx * dx + splat.vy * dy, 1 + splat.wx * dx + splat.wy * dy
    filtered = (dx * dx + dy * dy) * (1 / FILTER_VARIANCE)
    on_disc = u * u + v * v < where(w < _HORIZON, 0.0, where(w < splat.z / NEAR, filtered * w * w, 0.0))
    w = where(on_disc, w, 1.0)
    per_w = 1 / w
    u, v = where(on_disc, u * per_w, 0.0), where(on_disc, v * per_w, 0.0)
    return -0.5 * where(on_disc, u * u + v * v, filtered), splat.z * per_w, w * (1 / splat.z), on_disc, u, v, per_w


@inlined
def no_sums(splat: Disc) -> tuple[Lanes, ...]:
    zero = filled(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero, zero


@inlined
def add_row(splat: Disc, sums: tuple, hit: tuple, dy: Lanes, d_log_alpha: Lanes, d_log_depth: Lanes) -> tuple:
    """The gradients of the homography's three lines and of the filter, summed down each column with weights 1 and dy.

    Those of log alpha and log depth come last.
    """
    power, _, _, on_disc, u, v, per_w = hit
    d_u, d_v = d_log_alpha * per_w * u * -1, d_log_alpha * per_w * v * -1
    d_w = where(on_disc, (-2 * power * d_log_alpha - d_log_depth) * per_w, 0.0)
    d_filter = where(on_disc, 0.0, d_log_alpha)
    return (
        sums[0] + d_u,
        sums[1] + d_u * dy,
        sums[2] + d_v,
        sums[3] + d_v * dy,
        sums[4] + d_w,
        sums[5] + d_w * dy,
        sums[6] + d_filter,
        sums[7] + d_filter * dy,
        sums[8] + d_log_alpha,
        sums[9] + d_log_depth,
    )


@inlined
def write_gradient(splat: Disc, sums: tuple, dx: Lanes, d_entries: np.ndarray, entry: int) -> None:
    d_u, d_u_dy, d_v, d_v_dy, d_w, d_w_dy, d_filter, d_filter_dy, d_log_alpha, d_log_depth = sums
    d_x = d_filter * dx * (1 / FILTER_VARIANCE) - splat.ux * d_u - splat.vx * d_v - splat.wx * d_w
    d_y = d_filter_dy * (1 / FILTER_VARIANCE) - splat.uy * d_u - splat.vy * d_v - splat.wy * d_w
    d_entries[entry, 0], d_entries[entry, 1] = total(d_x), total(d_y)
    d_entries[entry, 2], d_entries[entry, 3] = total(d_u * dx), total(d_u_dy)
    d_entries[entry, 4], d_entries[entry, 5] = total(d_v * dx), total(d_v_dy)
    d_entries[entry, 6], d_entries[entry, 7] = total(d_w * dx), total(d_w_dy)
    d_entries[entry, 8], d_entries[entry, 9] = total(d_log_depth) / splat.z, total(d_log_alpha) / splat.opacity
