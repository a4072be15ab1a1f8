"""The differentiable rasteriser: numba on the CPU and gsplat on CUDA, chosen by where the Gaussians are."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.compositing import composite
from bench.splat.constants import DILATION, NEAR
from bench.splat.harmonics import colours
from bench.splat.projection import as_array, project
from bench.splat.tiles import SIDE, sort_into_tiles


@dataclass(frozen=True, eq=False)
class Rendering:
    image: Float[Tensor, "channels height width"]
    """Blended over zero, and not divided by alpha."""
    alpha: Float[Tensor, "height width"]
    in_view: Bool[Tensor, "n"]
    screen: Tensor
    """Has a row for each Gaussian that starts with its pixel position, whose gradient guides densification."""


def render(gaussians: Gaussians, camera: Camera, features: Float[Tensor, "n channels"] | None = None) -> Rendering:
    """Blend `features`, or by default the Gaussians' colours."""
    features = colours(gaussians, camera) if features is None else features
    return (_with_gsplat if features.is_cuda else _with_numba)(gaussians, camera, features)


def _with_numba(gaussians: Gaussians, camera: Camera, features: Tensor) -> Rendering:
    splats, depths = project(gaussians, camera)
    tiles = sort_into_tiles(as_array(splats), as_array(depths), camera)
    patches = composite(splats, features, tiles)
    if len(patches) < tiles.down * tiles.across:
        empty = patches.new_zeros(tiles.down * tiles.across, *patches.shape[1:])
        patches = empty.index_copy_(0, torch.from_numpy(tiles.keys), patches)
    planes = patches.unflatten(0, (tiles.down, tiles.across)).permute(2, 0, 3, 1, 4)
    planes = planes.reshape(-1, tiles.down * SIDE, tiles.across * SIDE)[:, : camera.height, : camera.width]
    image, alpha = planes.split([features.shape[1], 1])
    return Rendering(image, alpha.squeeze(0), depths > 0, splats)


def _with_gsplat(gaussians: Gaussians, camera: Camera, features: Tensor) -> Rendering:
    from gsplat import rasterization

    intrinsics = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
    image, alpha, details = rasterization(
        means=gaussians.means,
        quats=gaussians.rotations,
        scales=gaussians.scales,
        opacities=gaussians.opacities,
        colors=features,
        viewmats=features.new_tensor(camera.world_to_camera)[None],
        Ks=features.new_tensor(intrinsics)[None],
        width=camera.width,
        height=camera.height,
        near_plane=NEAR,
        eps2d=DILATION,
        packed=False,
    )
    in_view = (details["radii"][0] > 0).all(dim=-1)
    return Rendering(image[0].permute(2, 0, 1), alpha[0, ..., 0], in_view, details["means2d"])
