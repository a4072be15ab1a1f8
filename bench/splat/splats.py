"""All that compositing needs to know of a splat. Kernels are compiled once for ellipses and once for discs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from bench.splat import discs, ellipses
from bench.splat.lanes import by_type

Splat = ellipses.Ellipse | discs.Disc
Splats = ellipses.Ellipses | discs.Discs


def as_splats(rows: Float[np.ndarray, "n fields"]) -> Splats:
    return discs.Discs(rows) if rows.shape[1] == len(discs.Disc._fields) else ellipses.Ellipses(rows)


def _by_splat(for_ellipse: Callable[..., Any], for_disc: Callable[..., Any]) -> Callable[..., Any]:
    return by_type({ellipses.Ellipse: for_ellipse, discs.Disc: for_disc})


splat_at = by_type({ellipses.Ellipses: ellipses.splat_at, discs.Discs: discs.splat_at})

meet = _by_splat(ellipses.meet, discs.meet)
"""The hit at offsets from the centre: the log of the falloff, depth, 1 / depth, and whatever `add_row` needs."""

# A splat's gradient in one tile: start with `no_sums`, add each row of pixels, and write the result.
no_sums = _by_splat(ellipses.no_sums, discs.no_sums)
add_row = _by_splat(ellipses.add_row, discs.add_row)
write_gradient = _by_splat(ellipses.write_gradient, discs.write_gradient)
