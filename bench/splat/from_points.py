"""Gaussians from a scan's points: one for each occupied cell of a grid, shaped like the points in it."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from bench.scene.gaussians import Gaussians
from bench.scene.points import PointCloud
from bench.splat.harmonics import plain_colours
from bench.vectors import group_means, unit

Vectors = Float[np.ndarray, "n 3"]
Matrices = Float[np.ndarray, "n 3 3"]

_NEIGHBOURS = 12
_MIN_BREADTH = 0.25  # A group is too thin if its second variance is under this share of what its neighbours suggest.
_OVERLAP = 2.5  # Gaussians no wider than their points' deviation would leave holes between cells.
_MIN_SCALE, _MAX_SCALE = 0.1, 4.0  # times the median of the longest scales
_THICKNESS = 0.05, 0.5  # of the middle scale, so that the normal is clearly the shortest axis
_MIN_AGREEMENT = 0.3  # A shorter mean of unit normals has no direction, as where a cell holds both sides of a board.


def group_by_cell(positions: Float[np.ndarray, "points 3"], cell: float) -> Int[np.ndarray, "points"]:
    """Each point's group. Groups are numbered from 0 in the order of their cells."""
    cells = np.floor(positions / cell)
    order = np.lexsort(cells.T)
    groups = np.empty(len(cells), np.int64)
    groups[order] = np.diff(cells[order], axis=0, prepend=cells[order[:1]]).any(axis=1).cumsum()
    return groups


def gaussians_from_groups(
    points: PointCloud,
    of_point: Int[np.ndarray, "points"],
    normals: Float[np.ndarray, "points 3"] | None,
    *,
    flat: bool,
    sh_degree: int,
    opacity: float,
) -> Gaussians:
    """The axes run from longest to shortest. The last is the group's mean normal, where it has one."""
    means = group_means(points.positions, of_point)
    covariances = _covariances(points.positions, of_point, means)
    axes = np.linalg.eigh(covariances)[1][..., ::-1]
    if normals is not None:
        directions = group_means(unit(normals), of_point)
        lengths = np.linalg.norm(directions, axis=1)
        known = lengths > _MIN_AGREEMENT
        axes[known] = _axes_about(directions[known] / lengths[known, None], covariances[known])
    axes[..., 1] = np.cross(axes[..., 2], axes[..., 0])
    scales = _scales(np.einsum("nik,nij,njk->nk", axes, covariances, axes))
    return Gaussians(
        means=torch.tensor(means, dtype=torch.float32),
        log_scales=torch.tensor(np.log(scales[:, : 2 if flat else 3]), dtype=torch.float32),
        rotations=torch.tensor(Rotation.from_matrix(axes).as_quat()[:, [3, 0, 1, 2]], dtype=torch.float32).contiguous(),
        opacity_logits=torch.full((len(means),), opacity).logit(),
        sh=plain_colours(group_means(points.colours, of_point), sh_degree),
    )


def _covariances(positions: Vectors, of_point: Int[np.ndarray, "points"], means: Vectors) -> Matrices:
    """Each group's own or, if its points span no surface, that of its neighbourhood, shrunk to the group's share."""
    offsets = positions - means[of_point]
    own = group_means((offsets[:, :, None] * offsets[:, None]).reshape(-1, 9), of_point).reshape(-1, 3, 3)
    count = min(_NEIGHBOURS, len(positions))
    near = positions[KDTree(positions).query(means, k=range(1, count + 1))[1]]
    near -= near.mean(axis=1, keepdims=True)
    # On a surface, variance grows as area does, and so as the number of points.
    borrowed = near.transpose(0, 2, 1) @ near / count * (np.bincount(of_point) / count)[:, None, None]
    is_broad = np.linalg.eigvalsh(own)[:, 1] > _MIN_BREADTH * np.linalg.eigvalsh(borrowed)[:, 1]
    return np.where(is_broad[:, None, None], own, borrowed)


def _axes_about(normals: Vectors, covariances: Matrices) -> Matrices:
    """The principal axes within each normal's plane, and then the normal."""
    along = normals[:, :, None] * normals[:, None]
    across = np.eye(3) - along
    axes = np.linalg.eigh(across @ covariances @ across - along)[1][..., ::-1]
    axes[..., 2] = normals
    return axes


def _scales(variances: Vectors) -> Vectors:
    """Bounded, since stray and repeated points would give huge and vanishing Gaussians."""
    scales = _OVERLAP * np.sqrt(variances.clip(min=1e-12))
    usual = np.median(scales[:, 0])
    scales[:, :2] = scales[:, :2].clip(_MIN_SCALE * usual, _MAX_SCALE * usual)
    scales[:, 2] = scales[:, 2].clip(*np.outer(_THICKNESS, scales[:, 1]))
    return scales
