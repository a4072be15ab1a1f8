"""PLY files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8
from plyfile import PlyData, PlyElement, PlyParseError

from bench.errors import InputError, abridged
from bench.scene.points import PointCloud

_COLOURS = ("red", "green", "blue")
_GREY = 128


def read_ply(path: Path, triangles: bool = False) -> PlyData:
    """A file that has a `vertex` element. Promising that all faces are `triangles` makes a mesh far quicker to read."""
    try:
        _check_counts(path)
        ply = PlyData.read(path, known_list_len={"face": {"vertex_indices": 3}} if triangles else {})
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (PlyParseError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a PLY file ({error}). Copy or export it again."
        ) from error
    if "vertex" not in ply:
        raise InputError(f"{path} has no 'vertex' element. Export it again with its points.")
    return ply


def read_points(path: Path, triangles: bool = False) -> PointCloud:
    """The vertices of a point cloud or mesh, in the file's order; grey if they have no colours."""
    vertices = read_ply(path, triangles)["vertex"]
    return PointCloud(finite_columns(path, vertices, ("x", "y", "z")), _colours(vertices))


def columns(
    path: Path, element: PlyElement, names: Sequence[str], dtype: type[np.floating] = np.float64
) -> Float[np.ndarray, "rows names"]:
    if absent := [name for name in names if name not in element or element[name].dtype == object]:
        rows = "vertices" if element.name == "vertex" else f"'{element.name}' rows"
        raise InputError(f"The {rows} of {path} lack the numbers {abridged(absent)}. Export it again with them.")
    table = np.empty((element.count, len(names)), dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        for column, name in enumerate(names):
            table[:, column] = element[name]
    return table


def finite_columns(path: Path, vertices: PlyElement, names: Sequence[str]) -> Float[np.ndarray, "vertices names"]:
    table = columns(path, vertices, names)
    if not (finite := np.isfinite(table)).all():
        rows, places = np.nonzero(~finite)
        raise InputError(
            f"{path} has NaN or infinite values in {len(set(rows))} of its {len(table)} vertices, "
            f"first in '{names[places[0]]}' of vertex {rows[0]}. Remove those vertices."
        )
    return table


def _colours(vertices: PlyElement) -> UInt8[np.ndarray, "vertices 3"]:
    if not all(name in vertices for name in _COLOURS):
        return np.full((vertices.count, 3), _GREY, np.uint8)
    colours = np.nan_to_num(np.stack([vertices[name] for name in _COLOURS], axis=1))
    if colours.dtype.kind == "f" and colours.max(initial=0) <= 1:
        colours = np.rint(colours * 255)
    elif colours.dtype == np.uint16 and colours.max(initial=0) > 255:
        colours = colours >> 8
    return colours.clip(0, 255).astype(np.uint8)


def _check_counts(path: Path) -> None:
    """plyfile allocates what the header promises, and has no public way to read the header alone."""
    with path.open("rb") as file:
        header = PlyData._parse_header(file)
    for element in header.elements:
        if not 0 <= element.count * max(1, len(element.properties)) <= path.stat().st_size:
            raise ValueError(f"its header promises {element.count} of '{element.name}', which the file cannot hold")
