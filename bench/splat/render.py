"""The differentiable rasteriser: numba on the CPU and gsplat on CUDA, chosen by where the Gaussians are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.camera_tensors import camera_tensors
from bench.splat.compositing import composite
from bench.splat.constants import DILATION, NEAR
from bench.splat.disc_projection import project_discs
from bench.splat.harmonics import colours
from bench.splat.projection import as_array, project
from bench.splat.surface import Surface
from bench.splat.tiles import SIDE, Tiles, sort_into_tiles


@dataclass(frozen=True, eq=False)
class Rendering:
    image: Float[Tensor, "channels height width"]
    """Blended over zero, and not divided by alpha."""
    alpha: Float[Tensor, "height width"]
    in_view: Bool[Tensor, "n"]
    screen: Tensor
    """Has a row for each Gaussian that starts with its pixel position, whose gradient guides densification."""
    surface: Surface | None = None


def render(
    gaussians: Gaussians, camera: Camera, features: Float[Tensor, "n channels"] | None = None, *, surface: bool = False
) -> Rendering:
    """Blend `features`, or by default the Gaussians' colours. Discs can also give their `surface`."""
    if surface and not gaussians.is_flat:
        raise ValueError("Only 2D Gaussians render a surface.")
    features = colours(gaussians, camera) if features is None else features
    if not features.is_cuda:
        return _with_numba(gaussians, camera, features, surface)
    if gaussians.is_flat:
        return _discs_with_gsplat(gaussians, camera, features, surface)
    return _with_gsplat(gaussians, camera, features)


def project_into_tiles(
    gaussians: Gaussians, camera: Camera, layers: Int[np.ndarray, "n"] | None = None
) -> tuple[Float[Tensor, "n fields"], Float[Tensor, "n 3"] | None, Tiles, Bool[Tensor, "n"]]:
    """On the CPU: the splats, their normals if they are discs, their tiles, and which are in view."""
    if gaussians.is_flat:
        splats, normals, bounds, depths = project_discs(gaussians, camera)
    else:
        splats, depths = project(gaussians, camera)
        normals, bounds = None, splats
    return splats, normals, sort_into_tiles(as_array(bounds), as_array(depths), camera, layers), depths > 0


def _with_numba(gaussians: Gaussians, camera: Camera, features: Tensor, surface: bool) -> Rendering:
    splats, normals, tiles, in_view = project_into_tiles(gaussians, camera)
    blended = torch.cat([features, normals], dim=1) if surface and normals is not None else features
    patches = composite(splats, blended, tiles, with_depth=surface)
    if len(patches) < tiles.down * tiles.across:
        empty = patches.new_zeros(tiles.down * tiles.across, *patches.shape[1:])
        patches = empty.index_copy_(0, torch.from_numpy(tiles.keys), patches)
    planes = patches.unflatten(0, (tiles.down, tiles.across)).permute(2, 0, 3, 1, 4)
    planes = planes.reshape(-1, tiles.down * SIDE, tiles.across * SIDE)[:, : camera.height, : camera.width]
    if not surface:
        image, alpha = planes.split([features.shape[1], 1])
        return Rendering(image, alpha.squeeze(0), in_view, splats)
    image, normal_sums, (alpha,), moments = planes.split([features.shape[1], 3, 1, 3])
    return Rendering(image, alpha, in_view, splats, Surface(alpha, normal_sums, moments))


def _with_gsplat(gaussians: Gaussians, camera: Camera, features: Tensor) -> Rendering:
    from gsplat import rasterization

    image, alpha, details = rasterization(
        scales=gaussians.scales, colors=features, eps2d=DILATION, **_gsplat_arguments(gaussians, camera)
    )
    in_view = (details["radii"][0] > 0).all(dim=-1)
    return Rendering(image[0].permute(2, 0, 1), alpha[0, ..., 0], in_view, details["means2d"])


def _discs_with_gsplat(gaussians: Gaussians, camera: Camera, features: Tensor, surface: bool) -> Rendering:
    """gsplat knows only the depths of the discs' centres, so the moments are of those."""
    from gsplat import rasterization_2dgs

    arguments, channels = _gsplat_arguments(gaussians, camera), features.shape[1]
    pose = arguments["viewmats"][0]
    if surface:
        depths = (gaussians.means @ pose[2, :3] + pose[2, 3]).clamp(min=NEAR)
        features = torch.column_stack([features, depths, 1 / depths, depths**-2])
    # Left to itself, gsplat pads the channels to a power of two with uninitialised memory.
    padded = functional.pad(features, (0, (1 << (features.shape[1] - 1).bit_length()) - features.shape[1]))
    image, alpha, world_normals, *_, details = rasterization_2dgs(
        scales=functional.pad(gaussians.scales, (0, 1), value=1.0), colors=padded[None], **arguments
    )
    planes, alpha = image[0].permute(2, 0, 1), alpha[0, ..., 0]
    rendering = Rendering(planes[:channels], alpha, (details["radii"][0] > 0).all(dim=-1), details["gradient_2dgs"])
    if not surface:
        return rendering
    normals = torch.einsum("ij,hwj->ihw", pose[:3, :3], world_normals[0])
    return replace(rendering, surface=Surface(alpha, normals, planes[channels : channels + 3]))


def _gsplat_arguments(gaussians: Gaussians, camera: Camera) -> dict[str, Any]:
    pose, intrinsics, _ = camera_tensors(camera, gaussians.means.device)
    return {
        "means": gaussians.means,
        "quats": gaussians.rotations,
        "opacities": gaussians.opacities,
        "viewmats": pose,
        "Ks": intrinsics,
        "width": camera.width,
        "height": camera.height,
        "near_plane": NEAR,
        "packed": False,
    }
