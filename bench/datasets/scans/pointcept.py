"""Pointcept's processed folders, which hold one .npy file for each property of a scan's points."""

from pathlib import Path

import numpy as np
from jaxtyping import Int

from bench.datasets.scans.files import reading
from bench.datasets.scans.normals import Normals, estimated_normals
from bench.errors import InputError
from bench.scene.points import PointCloud
from bench.store.npy import map_npy


def is_processed(folder: Path) -> bool:
    """Labels alone are enough, since scoring needs no coordinates."""
    return any((folder / f"{name}.npy").is_file() for name in ("coord", "segment", "segment20", "segment200"))


def read_cloud(folder: Path) -> PointCloud:
    positions, colours = _read_array(folder / "coord.npy"), _read_array(folder / "color.npy")
    if positions.shape[1] != 3 or colours.shape != positions.shape or not np.isfinite(positions).all():
        raise InputError(
            f"coord.npy {positions.shape} and color.npy {colours.shape} in {folder} must each hold three finite "
            "numbers a point. Process the scan again."
        )
    return PointCloud(positions.astype(np.float64), colours.astype(np.uint8))


def read_normals(folder: Path) -> Normals:
    positions, path = read_cloud(folder).positions, folder / "normal.npy"
    if not path.exists():
        return estimated_normals(positions)
    normals = _read_array(path)
    if normals.shape != positions.shape or not np.isfinite(normals).all():
        raise InputError(
            f"{path} {normals.shape} must hold three finite numbers for each of the {len(positions)} points. "
            "Process the scan again."
        )
    return normals.astype(np.float32)


def read_labels(
    folder: Path, class_file: str, classes: int
) -> tuple[Int[np.ndarray, "points labels"], Int[np.ndarray, "points"] | None]:
    """Each point's classes, the main one first, and the instance of that one if the folder has instances."""
    labels = _read_array(folder / class_file)
    if len(invalid := labels[~np.isin(labels, np.arange(-1, classes))]):
        raise InputError(
            f"{folder / class_file} holds the label {invalid[0]}, but classes run from 0 to {classes - 1}, "
            "with -1 for none. Process the scan again."
        )
    others = {name: _read_array(folder / name) for name in ("coord.npy", "instance.npy") if (folder / name).exists()}
    for name, array in others.items():
        if len(array) != len(labels):
            raise InputError(
                f"{folder / name} has {len(array)} points and {class_file} has {len(labels)}. Process the scan again."
            )
    instances = others["instance.npy"][:, 0].astype(np.int64) if "instance.npy" in others else None
    return labels.astype(np.int64), instances


def _read_array(path: Path) -> np.ndarray:
    with reading(path, "an array of numbers with a row for each point"):
        array = map_npy(path)
        if array.dtype == bool or array.ndim not in (1, 2) or not array.size:
            raise ValueError(f"it holds {array.dtype} of shape {array.shape}")
        return array.reshape(len(array), -1)
