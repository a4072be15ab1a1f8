"""How much of each Gaussian the cameras see, and from which side."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.render import render

_MIN_VISIBLE = 0.05  # pixels. A little light passes any surface, so what is hidden has some weight too.


@dataclass(frozen=True, eq=False)
class Visibility:
    weight: Float[Tensor, "n"]
    """The compositing weight, summed over every pixel of every view."""
    frequency: Float[Tensor, "n"]
    """The share of the views in which the Gaussian is visible."""
    front: Float[Tensor, "n"]
    """The weight seen from the side that the normal points to, less that seen from the other."""


def compositing_weights(gaussians: Gaussians, camera: Camera) -> Float[Tensor, "n"]:
    """W's column sums. The image W f is linear in f, so they are the gradient of its sum."""
    features = gaussians.means.new_zeros(len(gaussians), 1, requires_grad=True)
    with torch.enable_grad():
        image = render(gaussians.map(torch.detach), camera, features).image
        return torch.autograd.grad(image.sum(), features)[0][:, 0]


def measure_visibility(gaussians: Gaussians, cameras: Sequence[Camera]) -> Visibility:
    weight, sightings, front = gaussians.means.new_zeros(3, len(gaussians))
    normals = gaussians.normals
    for camera in cameras:
        seen = compositing_weights(gaussians, camera)
        weight += seen
        sightings += seen >= _MIN_VISIBLE
        front += seen * torch.linalg.vecdot(normals, normals.new_tensor(camera.position) - gaussians.means).sign()
    return Visibility(weight, sightings / len(cameras), front)
