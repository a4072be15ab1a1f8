"""The vertices of a scan's triangle mesh."""

from pathlib import Path

from bench.errors import InputError
from bench.scene.ply import read_ply


def check_vertex_count(mesh: Path, labels: Path, count: int) -> None:
    """Refuse labels that belong to another mesh. Scoring needs no mesh, so a missing one is let pass."""
    if mesh.exists() and (vertices := read_ply(mesh, triangles=True)["vertex"].count) != count:
        raise InputError(
            f"{labels} describes {count} vertices, but {mesh} has {vertices}. Use the files of one release of the scan."
        )
