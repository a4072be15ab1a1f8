"""Cameras as tensors, in the shapes that gsplat takes."""

from functools import lru_cache
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from bench.scene.camera import Camera


class CameraTensors(NamedTuple):
    world_to_camera: Float[Tensor, "1 4 4"]
    intrinsics: Float[Tensor, "1 3 3"]
    position: Float[Tensor, "3"]


@lru_cache(maxsize=8192)
def camera_tensors(camera: Camera, device: torch.device) -> CameraTensors:
    """Remembered, so that a training step copies nothing to the device."""
    intrinsics = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
    arrays = (camera.world_to_camera[None], [intrinsics], camera.position)
    with torch.inference_mode(False):
        return CameraTensors(*(torch.tensor(array, dtype=torch.float32, device=device) for array in arrays))
