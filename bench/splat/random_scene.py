"""A small scene for comparing back ends."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians


def random_scene(
    seed: int, count: int = 60, width: int = 37, height: int = 22, degree: int = 0, axes: int = 3
) -> tuple[Gaussians, Camera]:
    """Gaussians in front of, beside and behind a turned, off-centre camera; some all but opaque."""
    rng = np.random.default_rng(seed)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)
    local = rng.uniform([-1, -0.7, 0.6], [1, 0.7, 2], (count, 3)) * np.where(rng.random((count, 1)) < 0.1, -1, 1)
    fields = (
        (local - pose[:3, 3]) @ pose[:3, :3],
        rng.uniform(-4, -0.8, (count, axes)),
        rng.normal(size=(count, 4)),
        rng.normal(1, 3, count),
        rng.normal(size=(count, (degree + 1) ** 2, 3)),
    )
    camera = Camera(width, height, 0.9 * width, 0.8 * width, 0.45 * width, 0.55 * height, pose)
    return Gaussians(*(torch.tensor(field, dtype=torch.float32) for field in fields)), camera
