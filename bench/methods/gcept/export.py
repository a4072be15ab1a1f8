"""A scan's Gaussians as a folder like Pointcept's, for training there."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from bench.methods.gcept.config import GCeptConfig
from bench.methods.gcept.inputs import input_of
from bench.methods.trained import LabelledScan, Scan
from bench.store.files import atomic_write


def write_pointcept(folder: Path, source: Scan | LabelledScan, config: GCeptConfig, segment: str = "segment") -> None:
    """One row for each Gaussian. `segment` names the file of classes: ScanNet's are segment20 and segment200."""
    config = config.changed({"features": "VI"})
    if isinstance(source, LabelledScan):
        scan, rows = source.scan, input_of(source.scan, config, source.name)
        cloud = rows.labelled(source.classes, source.instances)
    else:
        scan, rows = source, input_of(source, config)
        cloud = rows.cloud
    assert scan.gaussians is not None
    assert cloud.axes is not None
    assert cloud.log_scales is not None
    right_handed = cloud.axes * np.linalg.det(cloud.axes)[:, None, None]
    arrays = {
        "coord": (cloud.positions + scan.points.positions.min(axis=0)).astype(np.float32),
        "color": np.rint(cloud.colours * 255).astype(np.uint8),
        "normal": cloud.normals,
        "scale": np.exp(cloud.log_scales),
        "rotation": Rotation.from_matrix(right_handed).as_quat(canonical=True, scalar_first=True).astype(np.float32),
        "opacity": scan.gaussians.gaussians.opacities.numpy(),
        "sh": cloud.sh,
        "weight": cloud.weights,
        "inverse": rows.of_point,
        segment: cloud.classes,
        "instance": cloud.instances,
    }
    for name, array in arrays.items():
        if array is not None:
            with atomic_write(folder / f"{name}.npy") as file:
                np.save(file, array, allow_pickle=False)
