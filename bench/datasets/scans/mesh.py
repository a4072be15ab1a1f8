"""The vertices of a scan's triangle mesh."""

from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.scene.ply import finite_columns, read_ply
from bench.scene.points import PointCloud


def read_vertices(mesh: Path) -> PointCloud:
    table = finite_columns(mesh, read_ply(mesh, triangles=True)["vertex"], ("x", "y", "z", "red", "green", "blue"))
    return PointCloud(table[:, :3].copy(), table[:, 3:].astype(np.uint8))


def check_vertex_count(mesh: Path, labels: Path, count: int) -> None:
    """Refuse labels that belong to another mesh. Scoring needs no mesh, so a missing one is let pass."""
    if mesh.exists() and (vertices := read_ply(mesh, triangles=True)["vertex"].count) != count:
        raise InputError(
            f"{labels} describes {count} vertices, but {mesh} has {vertices}. Use the files of one release of the scan."
        )
