"""The .ply that 3DGS and 2DGS write and splat viewers read."""

import math
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement

from bench.errors import InputError
from bench.scene.capture import Frame
from bench.scene.gaussians import Gaussians
from bench.scene.ply import finite_columns, read_ply
from bench.store.files import atomic_write

_AS_STORED = Frame()
_MEANS = ["x", "y", "z"]
_NORMALS = ["nx", "ny", "nz"]
_REST_COUNTS = [3 * ((degree + 1) ** 2 - 1) for degree in range(4)]
# In the frame's unit, the viewing distance: a tenth of a pixel at a focal length of 1,000.
_TOLERABLE_ROUNDING = 1e-4


def read_gaussians(path: Path, frame: Frame = _AS_STORED) -> Gaussians:
    """The file's Gaussians, moved from its coordinates into `frame`."""
    ply = read_ply(path)
    vertices = ply["vertex"]
    _refuse_other_kinds(path, ply)
    rest_count = sum(column.name.startswith("f_rest_") for column in vertices.properties)
    if rest_count not in _REST_COUNTS:
        raise InputError(
            f"{path} has {rest_count} f_rest values, but spherical harmonics of degree 0 to 3 have 0, 9, 24 or 45. "
            "Export it at degree 3 or less."
        )
    rotations = finite_columns(path, vertices, _numbered("rot", 4), np.float32)
    if not (turned := rotations.any(axis=1)).all():
        raise InputError(f"Gaussian {turned.argmin()} of {path} has a rotation of all zeros. Remove such Gaussians.")
    constant = finite_columns(path, vertices, _numbered("f_dc", 3), np.float32)
    rest = finite_columns(path, vertices, _numbered("f_rest", rest_count), np.float32)
    by_channel = np.concatenate([constant[:, :, None], rest.reshape(len(rest), 3, rest_count // 3)], axis=2)
    scales = _numbered("scale", 3 if "scale_2" in vertices else 2)
    return Gaussians(
        means=_tensor(frame.from_stored(finite_columns(path, vertices, _MEANS))),
        log_scales=_tensor(finite_columns(path, vertices, scales) - math.log(frame.unit)),
        rotations=_tensor(rotations),
        opacity_logits=_tensor(finite_columns(path, vertices, ["opacity"])[:, 0]),
        sh=_tensor(by_channel.transpose(0, 2, 1)),
    )


def write_gaussians(path: Path, gaussians: Gaussians, frame: Frame = _AS_STORED) -> None:
    """Write Gaussians that lie in `frame` in the coordinates of their capture's files."""
    ours = gaussians.map(lambda tensor: tensor.detach().cpu())
    rest = ours.sh[:, 1:].transpose(1, 2).flatten(1).numpy()
    blocks = [
        (_MEANS, frame.to_stored(ours.means.double().numpy())),
        (_NORMALS, np.zeros((len(ours), 3))),
        (_numbered("f_dc", 3), ours.sh[:, 0].numpy()),
        (_numbered("f_rest", rest.shape[1]), rest),
        (["opacity"], ours.opacity_logits[:, None].numpy()),
        (_numbered("scale", ours.log_scales.shape[1]), ours.log_scales.double().numpy() + math.log(frame.unit)),
        (_numbered("rot", 4), ours.rotations.numpy()),
    ]
    columns = {name: column for names, block in blocks for name, column in zip(names, block.T, strict=True)}
    # The format is single precision, which would scramble a geo-referenced scene.
    far = np.spacing(np.float32(np.abs(frame.origin).max())) > _TOLERABLE_ROUNDING * frame.unit
    vertices = np.empty(len(ours), [(name, "<f8" if far and name in _MEANS else "<f4") for name in columns])
    for name, column in columns.items():
        vertices[name] = column
    with atomic_write(path) as file:
        PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<").write(file)


def _refuse_other_kinds(path: Path, ply: PlyData) -> None:
    vertices = ply["vertex"]
    if "packed_position" in vertices:
        raise InputError(
            f"{path} is a compressed splat file. Export it as an uncompressed .ply, in SuperSplat for one."
        )
    if "scale_0" not in vertices:
        raise InputError(
            f"{path} is a plain point cloud or mesh, with no Gaussians. "
            "Give the file that 3DGS saves as point_cloud/iteration_*/point_cloud.ply."
        )
    if not vertices.count:
        raise InputError(f"{path} holds no Gaussians. Export it again.")


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
