"""PLY files."""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from jaxtyping import Float, UInt8
from plyfile import PlyData, PlyElement, PlyParseError

from bench.errors import InputError, abridged
from bench.scene.points import PointCloud
from bench.store.digest import file_digest

_COLOURS = ("red", "green", "blue")
_GREY = 128
_MAX_HEADER = 200_000  # bytes


def read_ply(path: Path, triangles: bool = False) -> PlyData:
    """A file that has a `vertex` element. Promising that all faces are `triangles` makes a mesh far quicker to read."""
    try:
        header = _checked_header(path)
        lengths = {"face": {"vertex_indices": 3}} if triangles else {}
        ply = _read_text(path, file_digest(path)) if header.text else PlyData.read(path, known_list_len=lengths)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is truncated, damaged or not a PLY file (it has letters outside ASCII, perhaps in a comment). "
            "Export it again without them."
        ) from error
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


def _checked_header(path: Path) -> PlyData:
    """plyfile allocates what the header promises, and has no public way to read the header alone."""
    with path.open("rb") as file:
        start = file.read(_MAX_HEADER).decode("ascii", "ignore")
    header = PlyData._parse_header(io.StringIO("".join(_tidied(start.splitlines()))))
    room = path.stat().st_size
    for element in header.elements:
        room -= element.count * max(1, len(element.properties))
        if element.count < 0 or room < 0:
            raise ValueError(f"its header promises {element.count} of '{element.name}', which the file cannot hold")
    return header


@lru_cache(4)
def _read_text(path: Path, _digest: str) -> PlyData:
    """Remembered by content, since plyfile parses text row by row and each run of a study reads the same files."""
    with path.open(encoding="utf-8-sig") as file, TemporaryFile("w+", encoding="utf-8") as copy:
        copy.writelines(_tidied(file))
        copy.seek(0)
        ply = PlyData.read(copy)
        if copy.read(1):
            raise ValueError("it has more rows than its header counts")
    return ply


def _tidied(lines: Iterable[str]) -> Iterator[str]:
    """Without what plyfile stumbles on: comments in any alphabet, blank lines and spaces around a line."""
    return (f"{line}\n" for line in map(str.strip, lines) if line and not line.startswith(("comment", "obj_info")))
