"""Trained splats: the .ply that 3DGS and 2DGS write and viewers read, and its packed relatives."""

import math
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from bench.errors import InputError
from bench.scene.capture import Frame
from bench.scene.gaussians import Gaussians
from bench.scene.packed_gaussians import read_splat, unpack
from bench.scene.ply import columns, read_ply
from bench.scene.stored_gaussians import NO_EXTENT, StoredGaussians, harmonics
from bench.store.files import atomic_write

_AS_STORED = Frame()
_MEANS = ["x", "y", "z"]
_NORMALS = ["nx", "ny", "nz"]
_REST_COUNTS = [3 * ((degree + 1) ** 2 - 1) for degree in range(4)]
_OTHER_FORMATS = (".spz", ".sog", ".ksplat")
# In the frame's unit, the viewing distance: a tenth of a pixel at a focal length of 1,000.
_TOLERABLE_ROUNDING = 1e-4


def read_gaussians(path: Path, frame: Frame = _AS_STORED) -> Gaussians:
    """The Gaussians of a .ply, compressed or not, or of a .splat, moved from its coordinates into `frame`."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path} is a {suffix} file, which is not read. Convert it to .ply, in SuperSplat for one.")
    with np.errstate(all="ignore"):  # What is not finite is mended or refused.
        stored = read_splat(path) if suffix == ".splat" else _read_ply(path)
        return stored.mended(path).within(frame)


def write_gaussians(path: Path, gaussians: Gaussians, frame: Frame = _AS_STORED, *, for_2dgs: bool = False) -> None:
    """Write Gaussians that lie in `frame` in the coordinates of their capture's files.

    Most viewers need three scales, so discs get a third of no extent, unless they are `for_2dgs`'s own code.
    """
    ours = gaussians.map(lambda tensor: tensor.detach().cpu())
    rest = ours.sh[:, 1:].transpose(1, 2).flatten(1).numpy()
    log_scales = ours.log_scales.double().numpy() + math.log(frame.unit)
    if ours.is_flat and not for_2dgs:
        log_scales = np.pad(log_scales, [(0, 0), (0, 1)], constant_values=NO_EXTENT)
    blocks = [
        (_MEANS, frame.to_stored(ours.means.double().numpy())),
        (_NORMALS, np.zeros((len(ours), 3))),
        (_numbered("f_dc", 3), ours.sh[:, 0].numpy()),
        (_numbered("f_rest", rest.shape[1]), rest),
        (["opacity"], ours.opacity_logits[:, None].numpy()),
        (_numbered("scale", log_scales.shape[1]), log_scales),
        (_numbered("rot", 4), ours.rotations.numpy()),
    ]
    named = {name: column for names, block in blocks for name, column in zip(names, block.T, strict=True)}
    # The format is single precision, which would scramble a geo-referenced scene.
    far = np.spacing(np.float32(np.abs(frame.origin).max())) > _TOLERABLE_ROUNDING * frame.unit
    vertices = np.empty(len(ours), [(name, "<f8" if far and name in _MEANS else "<f4") for name in named])
    for name, column in named.items():
        vertices[name] = column
    with atomic_write(path) as file:
        PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(file)


def _read_ply(path: Path) -> StoredGaussians:
    ply = read_ply(path)
    vertices = ply["vertex"]
    if "packed_position" in vertices:
        return unpack(path, ply, _rest_names(path, ply["sh"]) if "sh" in ply else [])
    if "scale_0" not in vertices:
        raise InputError(
            f"{path} is a plain point cloud or mesh, with no Gaussians. "
            "Give the file that 3DGS saves as point_cloud/iteration_*/point_cloud.ply."
        )
    rest = columns(path, vertices, _rest_names(path, vertices), np.float32)
    return StoredGaussians(
        means=columns(path, vertices, _MEANS),
        log_scales=columns(path, vertices, _numbered("scale", 3 if "scale_2" in vertices else 2)),
        rotations=columns(path, vertices, _numbered("rot", 4), np.float32),
        opacity_logits=columns(path, vertices, ["opacity"], np.float32)[:, 0],
        sh=harmonics(columns(path, vertices, _numbered("f_dc", 3), np.float32), rest),
    )


def _rest_names(path: Path, element: PlyElement) -> list[str]:
    count = sum(column.name.startswith("f_rest_") for column in element.properties)
    if count not in _REST_COUNTS:
        raise InputError(
            f"{path} has {count} f_rest values, but spherical harmonics of degree 0 to 3 have 0, 9, 24 or 45. "
            "Export it at degree 3 or less."
        )
    return _numbered("f_rest", count)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]
