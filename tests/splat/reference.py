"""3DGS and 2DGS rasterisation in plain torch: every Gaussian at every pixel, with autograd's gradients."""

import torch

from bench.splat import constants


def blend_weights(gaussians, camera):
    """W, as a dense (pixels, Gaussians) matrix."""
    pose = torch.tensor(camera.world_to_camera, dtype=gaussians.means.dtype)
    z = gaussians.means @ pose[2, :3] + pose[2, 3]
    squares = disc_hits(gaussians, camera)[0] if gaussians.is_flat else ellipse_squares(gaussians, camera)
    alpha = gaussians.opacities * torch.exp(-0.5 * squares)
    alpha = alpha.clamp(max=constants.MAX_ALPHA) * (alpha >= constants.MIN_ALPHA) * (z > constants.NEAR)

    order = z.argsort(stable=True)
    after = torch.cumprod(1 - alpha[:, order], dim=1)
    weights = alpha[:, order] * after / (1 - alpha[:, order]) * (after >= constants.MIN_TRANSMITTANCE)
    return weights[:, order.argsort()]


def pixel_centres(camera):
    return torch.cartesian_prod(torch.arange(camera.height), torch.arange(camera.width)).flip(1) + 0.5


def ellipse_squares(gaussians, camera):
    pose = torch.tensor(camera.world_to_camera, dtype=gaussians.means.dtype)
    x, y, z = (gaussians.means @ pose[:3, :3].T + pose[:3, 3]).unbind(1)
    px, py = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy

    margin = constants.FRUSTUM_MARGIN
    u = px.clamp(-margin * camera.width, (1 + margin) * camera.width) - camera.cx
    v = py.clamp(-margin * camera.height, (1 + margin) * camera.height) - camera.cy
    jacobian = torch.stack([camera.fx / z, 0 * z, -u / z, 0 * z, camera.fy / z, -v / z], dim=1).view(-1, 2, 3)
    axes = jacobian @ pose[:3, :3] @ gaussians.axes
    conic = torch.linalg.inv(axes @ axes.mT + constants.DILATION * torch.eye(2))

    offsets = pixel_centres(camera)[:, None] - torch.stack([px, py], dim=1)
    return torch.einsum("pni,nij,pnj->pn", offsets, conic, offsets)


def disc_hits(gaussians, camera):
    """By intersecting rays with planes: the squared distances, the depths, and each disc's normal facing the camera."""
    pose = torch.tensor(camera.world_to_camera, dtype=gaussians.means.dtype)
    focal, principal = pose.new_tensor([camera.fx, camera.fy]), pose.new_tensor([camera.cx, camera.cy])
    centres, frames = gaussians.means @ pose[:3, :3].T + pose[:3, 3], pose[:3, :3] @ gaussians.rotation_matrices
    rays = torch.nn.functional.pad((pixel_centres(camera) - principal) / focal, (0, 1), value=1)
    distances = (frames[..., 2] * centres).sum(dim=1)
    depths = distances / (rays @ frames[..., 2].T)
    local = torch.einsum("pni,nik->pnk", depths[..., None] * rays[:, None] - centres, frames[..., :2])
    squares = (local / gaussians.scales).square().sum(dim=2)
    offsets = pixel_centres(camera)[:, None] - (focal * centres[:, :2] / centres[:, 2:] + principal)
    filtered = 2 * offsets.square().sum(dim=2)
    on_disc = (squares < filtered) & (depths > constants.NEAR)
    normals = -distances.sign()[:, None] * frames[..., 2]
    return torch.where(on_disc, squares, filtered), torch.where(on_disc, depths, centres[:, 2]), normals
