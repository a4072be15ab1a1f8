"""3DGS rasterisation in plain torch: every Gaussian at every pixel, with autograd's gradients."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat import constants


def blend_weights(gaussians, camera):
    """W, as a dense (pixels, Gaussians) matrix."""
    pose = torch.tensor(camera.world_to_camera, dtype=gaussians.means.dtype)
    x, y, z = (gaussians.means @ pose[:3, :3].T + pose[:3, 3]).unbind(1)
    px, py = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy

    margin = constants.FRUSTUM_MARGIN
    u = px.clamp(-margin * camera.width, (1 + margin) * camera.width) - camera.cx
    v = py.clamp(-margin * camera.height, (1 + margin) * camera.height) - camera.cy
    jacobian = torch.stack([camera.fx / z, 0 * z, -u / z, 0 * z, camera.fy / z, -v / z], dim=1).view(-1, 2, 3)
    axes = jacobian @ pose[:3, :3] @ gaussians.axes
    conic = torch.linalg.inv(axes @ axes.mT + constants.DILATION * torch.eye(2))

    pixels = torch.cartesian_prod(torch.arange(camera.height), torch.arange(camera.width)).flip(1) + 0.5
    offsets = pixels[:, None] - torch.stack([px, py], dim=1)
    alpha = gaussians.opacities * torch.exp(-0.5 * torch.einsum("pni,nij,pnj->pn", offsets, conic, offsets))
    alpha = alpha.clamp(max=constants.MAX_ALPHA) * (alpha >= constants.MIN_ALPHA) * (z > constants.NEAR)

    order = z.argsort(stable=True)
    after = torch.cumprod(1 - alpha[:, order], dim=1)
    weights = alpha[:, order] * after / (1 - alpha[:, order]) * (after >= constants.MIN_TRANSMITTANCE)
    return weights[:, order.argsort()]


def random_scene(seed, count=60, width=37, height=22, degree=0):
    """Gaussians in front of, beside and behind a turned, off-centre camera; some all but opaque."""
    rng = np.random.default_rng(seed)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)
    local = rng.uniform([-1, -0.7, 0.6], [1, 0.7, 2], (count, 3)) * np.where(rng.random((count, 1)) < 0.1, -1, 1)
    fields = (
        (local - pose[:3, 3]) @ pose[:3, :3],
        rng.uniform(-4, -0.8, (count, 3)),
        rng.normal(size=(count, 4)),
        rng.normal(1, 3, count),
        rng.normal(size=(count, (degree + 1) ** 2, 3)),
    )
    camera = Camera(width, height, 0.9 * width, 0.8 * width, 0.45 * width, 0.55 * height, pose)
    return Gaussians(*(torch.tensor(field, dtype=torch.float32) for field in fields)), camera
