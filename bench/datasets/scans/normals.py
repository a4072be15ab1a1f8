"""Surface normals of a scan's points."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from bench.errors import InputError
from bench.scene.ply import finite_columns, read_ply

Normals = Float[np.ndarray, "points 3"]

_NEIGHBOURS = 16
_CHUNK = 100_000


def mesh_normals(path: Path) -> Normals:
    """Pointcept's rule: the sum of a vertex's faces by area, so zero if it is in none. Estimated if none exist."""
    ply = read_ply(path, triangles=True)
    positions = finite_columns(path, ply["vertex"], ("x", "y", "z"))
    if "face" not in ply or "vertex_indices" not in ply["face"] or not ply["face"].count:
        return estimated_normals(positions)
    faces = ply["face"]["vertex_indices"]
    if faces.dtype == object and all(len(face) == 3 for face in faces):
        faces = np.stack(list(faces))
    if faces.ndim != 2 or faces.dtype.kind not in "iu" or faces.min() < 0 or faces.max() >= len(positions):
        raise InputError(f"The faces of {path} are not triangles of its {len(positions)} vertices. Copy it again.")
    a, b, c = positions[faces.T]
    areas = np.cross(b - a, c - a)
    sums = np.stack([np.bincount(faces.ravel(), axis.repeat(3), len(positions)) for axis in areas.T], axis=1)
    return (sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-8)).astype(np.float32)


def estimated_normals(positions: Float[np.ndarray, "points 3"]) -> Normals:
    """The direction in which each point's neighbours spread least, turned towards the middle of the room."""
    from scipy.spatial import KDTree

    tree, normals = KDTree(positions), np.empty(positions.shape, np.float32)
    for start in range(0, len(positions), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        near = positions[tree.query(positions[chunk], range(1, min(_NEIGHBOURS, len(positions)) + 1))[1]]
        near -= near.mean(axis=1, keepdims=True)
        normals[chunk] = np.linalg.eigh(near.mT @ near).eigenvectors[..., 0]
    normals[np.vecdot(normals, (tree.mins + tree.maxes) / 2 - positions) < 0] *= -1
    return normals
