"""Writers of the packed formats, a Gaussian at a time."""

import math
import struct

import numpy as np
from plyfile import PlyData, PlyElement

from bench.scene.gaussians import CONSTANT_TERM


def write_splat(path, gaussians):
    with path.open("wb") as file:
        for mean, scale, rgba, turn in zip(
            gaussians.means, gaussians.scales, _rgba(gaussians), _unit(gaussians.rotations), strict=True
        ):
            quantised = np.r_[rgba * 255, turn * 128 + 128].round().clip(0, 255).astype(int)
            file.write(struct.pack("<6f8B", *mean, *scale, *quantised))
    return path


def write_compressed(path, gaussians, colour_bounds=True):
    chunks, words = [], []
    for start in range(0, len(gaussians), 256):
        chunk = gaussians[start : start + 256]
        rgba, bounds = _rgba(chunk), {}
        means = _within_bounds(chunk.means.numpy(), ["x", "y", "z"], bounds)
        scales = _within_bounds(chunk.log_scales.numpy(), ["scale_x", "scale_y", "scale_z"], bounds)
        if colour_bounds:
            rgba[:, :3] = _within_bounds(rgba[:, :3], "rgb", bounds)
        chunks.append(tuple(bounds.values()))
        for mean, turn, scale, colour in zip(means, _unit(chunk.rotations), scales, rgba, strict=True):
            largest = int(np.abs(turn).argmax())
            others = np.delete(turn * np.sign(turn[largest]), largest) / math.sqrt(2) + 0.5
            rotation = largest << 30 | _word(others, [10] * 3)
            words.append((_word(mean, [11, 10, 11]), rotation, _word(scale, [11, 10, 11]), _word(colour, [8] * 4)))
    tables = {
        "chunk": np.array(chunks, [(name, "f4") for name in bounds]),
        "vertex": np.array(words, [(f"packed_{name}", "u4") for name in ("position", "rotation", "scale", "color")]),
    }
    if (rest := gaussians.sh[:, 1:].transpose(1, 2).flatten(1).numpy()).size:
        quantised = ((rest / 8 + 0.5) * 256).clip(0, 255).astype("u1")
        tables["sh"] = np.rec.fromarrays(quantised.T, names=[f"f_rest_{index}" for index in range(rest.shape[1])])
    PlyData([PlyElement.describe(table, name) for name, table in tables.items()]).write(path)
    return path


def _rgba(gaussians):
    return np.c_[gaussians.sh[:, 0].numpy() * CONSTANT_TERM + 0.5, gaussians.opacities.numpy()]


def _unit(rotations):
    return (rotations / rotations.norm(dim=1, keepdim=True)).numpy()


def _within_bounds(values, names, bounds):
    low, high = values.min(axis=0), values.max(axis=0)
    for end, extremes in (("min", low), ("max", high)):
        bounds |= {f"{end}_{name}": extreme for name, extreme in zip(names, extremes, strict=True)}
    return (values - low) / (high - low)


def _word(fractions, bits):
    fields = zip(fractions, bits, strict=True)
    return int("".join(f"{round(float(fraction) * (2**width - 1)):0{width}b}" for fraction, width in fields), 2)
