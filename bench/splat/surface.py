"""The surface that discs render, and the two terms with which 2DGS regularises it."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from bench.scene.camera import Camera

Plane = Float[Tensor, "height width"]

_DISTORTION_NEAR = 0.2  # 2DGS measures distortion in 1 - 0.2 / depth, which its published weights assume.


@dataclass(frozen=True, eq=False)
class Surface:
    """Sums over each ray's discs, with their weights w and the depths z at which it meets them."""

    alpha: Plane
    normals: Float[Tensor, "3 height width"]
    """The sum of w n, where n is in the camera's frame and faces it."""
    moments: Float[Tensor, "3 height width"]
    """The sums of w z, w / z and w / z^2."""

    @property
    def depth(self) -> Plane:
        """The expected depth, or 0 where nothing is drawn."""
        return self.moments[0] / self.alpha.clamp(min=1e-6)

    def distortion(self) -> Plane:
        """The sum over pairs of w_i w_j (m_i - m_j)^2, which the moments give without visiting pairs."""
        _, first, second = self.moments
        return _DISTORTION_NEAR**2 * (self.alpha * second - first.square())

    def normal_error(self, camera: Camera) -> Float[Tensor, "height-2 width-2"]:
        """1 - (sum of w n) . N, where N is the depth map's normal times alpha. The border has no such normal."""
        depth = self.depth
        rows, columns = (torch.arange(1.5, side - 1, dtype=depth.dtype, device=depth.device) for side in depth.shape)
        x, y = (columns - camera.cx) / camera.fx, (rows[:, None] - camera.cy) / camera.fy
        left, right, above, below = depth[1:-1, :-2], depth[1:-1, 2:], depth[:-2, 1:-1], depth[2:, 1:-1]
        # The cross product of the central differences of depth * (x, y, 1), with its common factors taken out.
        across = camera.fx * (right - left) / (right + left).clamp(min=1e-6)
        down = camera.fy * (below - above) / (below + above).clamp(min=1e-6)
        away = 1 + across * x + down * y
        n_x, n_y, n_z = self.normals[:, 1:-1, 1:-1]
        cosine = (n_x * across + n_y * down - n_z * away) * (across * across + down * down + away * away).rsqrt()
        return 1 - cosine * self.alpha.detach()[1:-1, 1:-1]


class SurfaceTerms(NamedTuple):
    """The weights of normal consistency and of depth distortion."""

    normal: float = 0.0
    distortion: float = 0.0

    def at(self, progress: float) -> SurfaceTerms:
        """As in 2DGS, whose terms start after 7,000 and 3,000 of its 30,000 steps."""
        return SurfaceTerms(self.normal * (progress > 7 / 30), self.distortion * (progress > 3 / 30))

    def loss(self, surface: Surface, camera: Camera) -> Tensor | float:
        normal = self.normal and self.normal * surface.normal_error(camera).mean()
        return normal + (self.distortion and self.distortion * surface.distortion().mean())
