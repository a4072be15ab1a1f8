"""The quantised files of web viewers: SuperSplat's compressed .ply, and .splat."""

import math
from itertools import accumulate
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from plyfile import PlyData, PlyElement
from scipy.special import logit

from bench.errors import InputError
from bench.scene.gaussians import CONSTANT_TERM
from bench.scene.ply import columns
from bench.scene.stored_gaussians import StoredGaussians, harmonics

_CHUNK = 256  # Gaussians that share their bounds.
_WORDS = ["packed_position", "packed_scale", "packed_rotation", "packed_color"]
_VECTOR_BITS = (11, 10, 11)
_HARMONICS_RANGE = 8
_SPLAT_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("rotation", "u1", 4)])


def read_splat(path: Path) -> StoredGaussians:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) % _SPLAT_ROW.itemsize:
        raise InputError(
            f"{path} is truncated or not a .splat file, which has {_SPLAT_ROW.itemsize} bytes for each Gaussian. "
            "Copy or export it again."
        )
    rows = np.frombuffer(data, _SPLAT_ROW)
    rgba = rows["rgba"] / 255
    return StoredGaussians(
        means=rows["mean"].astype(np.float64),
        log_scales=np.log(rows["scale"], dtype=np.float64),
        rotations=rows["rotation"] / 128 - 1,
        opacity_logits=logit(rgba[:, 3]),
        sh=_constant(rgba[:, :3])[:, None],
    )


def unpack(path: Path, ply: PlyData, rest_names: list[str]) -> StoredGaussians:
    """Each value is a fraction of the way between its chunk's bounds."""
    count = ply["vertex"].count
    expected = {"chunk": math.ceil(count / _CHUNK)} | ({"sh": count} if "sh" in ply else {})
    for name, rows in expected.items():
        if name not in ply or ply[name].count != rows:
            raise InputError(f"{path} needs {rows} of '{name}' for its {count} compressed Gaussians. Export it again.")
    chunks = ply["chunk"]
    position, scale, rotation, colour = columns(path, ply["vertex"], _WORDS).astype(np.int64).T
    rgba = _fractions(colour, (8, 8, 8, 8))
    # Early versions have no bounds on colour.
    rgb = _between(path, chunks, ["r", "g", "b"], rgba[:, :3]) if "min_r" in chunks else rgba[:, :3]
    rest = columns(path, ply["sh"], rest_names, np.float32) if rest_names else np.zeros((count, 0))
    return StoredGaussians(
        means=_between(path, chunks, ["x", "y", "z"], _fractions(position, _VECTOR_BITS)),
        log_scales=_between(path, chunks, ["scale_x", "scale_y", "scale_z"], _fractions(scale, _VECTOR_BITS)),
        rotations=_quaternions(rotation),
        opacity_logits=logit(rgba[:, 3]),
        sh=harmonics(_constant(rgb), ((rest + 0.5) / 256 - 0.5) * _HARMONICS_RANGE),
    )


def _fractions(words: Int[np.ndarray, "n"], bits: tuple[int, ...]) -> Float[np.ndarray, "n fields"]:
    """The words' low bit fields, the highest first, from 0 to 1."""
    shifts = [sum(bits) - end for end in accumulate(bits)]
    largest = 2 ** np.array(bits) - 1
    return (words[:, None] >> shifts & largest) / largest


def _between(
    path: Path, chunks: PlyElement, names: list[str], fractions: Float[np.ndarray, "n names"]
) -> Float[np.ndarray, "n names"]:
    chunk = np.arange(len(fractions)) // _CHUNK
    low, high = (columns(path, chunks, [f"{end}_{name}" for name in names])[chunk] for end in ("min", "max"))
    return low + fractions * (high - low)


def _quaternions(words: Int[np.ndarray, "n"]) -> Float[np.ndarray, "n 4"]:
    """Two bits say which component is the largest, and it follows from the other three, which lie within 1/sqrt(2)."""
    others = (_fractions(words, (10, 10, 10)) - 0.5) * math.sqrt(2)
    is_largest = np.arange(4) == (words >> 30 & 3)[:, None]
    quaternions = np.empty((len(words), 4))
    quaternions[is_largest] = np.sqrt((1 - (others**2).sum(axis=1)).clip(min=0))
    quaternions[~is_largest] = others.ravel()
    return quaternions


def _constant(rgb: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
    return (rgb - 0.5) / CONSTANT_TERM
