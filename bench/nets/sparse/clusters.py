"""Connected components of points nearer than a radius, without listing the near pairs.

PointGroup moves every voxel of an object to one spot, so those pairs are quadratic in number. Here points fall in cells
whose diagonal is the radius: a cell is connected as it is, and one near pair is enough to join two cells.
"""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from bench.nets.sparse.sites import Sites
from bench.splat.lanes import compiled, inlined


def radius_clusters(points: Float[Tensor, "n 3"], kinds: Int[Tensor, "n"], radius: float) -> Int[np.ndarray, "n"]:
    """A cluster number below n for each point. Points join if they are of one kind and strictly within the radius."""
    if not len(points):
        return np.zeros(0, np.int64)
    points = (points.double() - points.amin(0)) / radius
    cells = torch.column_stack([kinds, (points * 3**0.5).long()]).numpy()
    order = np.lexsort(cells.T[::-1])
    cells, ordered = cells[order], points.numpy()[order]
    starts = np.flatnonzero(np.r_[True, (cells[1:] != cells[:-1]).any(1), True])
    occupied = torch.from_numpy(cells[starts[:-1]])
    pairs = Sites(occupied[:, 1:], occupied[:, 0]).neighbours(5)
    lows, highs = np.minimum.reduceat(ordered, starts[:-1]), np.maximum.reduceat(ordered, starts[:-1])
    roots = _join_cells(ordered, starts, lows, highs, pairs.sources.numpy(), pairs.targets.numpy())
    clusters = np.empty(len(points), np.int64)
    clusters[order] = roots.repeat(np.diff(starts))
    return clusters


@compiled
def _join_cells(
    points: np.ndarray, starts: np.ndarray, lows: np.ndarray, highs: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    parents = np.arange(len(lows))
    for pair in range(len(left)):
        a, b = left[pair], right[pair]
        if a >= b:
            continue
        root_a, root_b = _root(parents, a), _root(parents, b)
        if root_a != root_b and _touch(
            points[starts[a] : starts[a + 1]], points[starts[b] : starts[b + 1]], lows[b], highs[b]
        ):
            parents[max(root_a, root_b)] = min(root_a, root_b)
    for cell in range(len(parents)):
        parents[cell] = _root(parents, cell)
    return parents


@inlined
def _root(parents: np.ndarray, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@inlined
def _touch(points: np.ndarray, others: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether any point is within 1 of any of the others, which lie in the given box."""
    for point in points:
        if _is_near(point, low, high):
            for other in others:
                if _is_near(point, other, other):
                    return True
    return False


@inlined
def _is_near(point: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    squared = 0.0
    for axis in range(3):
        squared += max(low[axis] - point[axis], point[axis] - high[axis], 0.0) ** 2
    return squared < 1
