"""A scene as Gaussians: the ellipsoids of 3DGS, or the flat discs of 2DGS."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

CONSTANT_TERM = 0.28209479177387814
"""The spherical harmonic of degree 0."""


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Single-precision parameters before their activations, as 3DGS optimises and stores them."""

    means: Float[Tensor, "n 3"]
    log_scales: Float[Tensor, "n axes"]
    """Three for an ellipsoid, and two for a disc."""
    rotations: Float[Tensor, "n 4"]
    """Quaternions (w, x, y, z), of any length."""
    opacity_logits: Float[Tensor, "n"]
    sh: Float[Tensor, "n coefficients 3"]
    """Spherical harmonics of colour: (degree + 1)^2 coefficients, the constant one first."""

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return self.map(lambda tensor: tensor[index])

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: function(tensor) for name, tensor in vars(self).items()})

    def to(self, device: torch.device | str) -> Self:
        return self.map(lambda tensor: tensor.to(device))

    def turned_over(self, which: Bool[Tensor, "n"]) -> Self:
        """The same shapes, with the normals of `which` reversed by half a turn about another of their axes."""
        about = torch.eye(3).to(self.rotations)[(self._normal_axis + 1) % 3]
        real, vector = self.rotations.split([1, 3], dim=1)
        product = [-(vector * about).sum(dim=1, keepdim=True), real * about + torch.linalg.cross(vector, about)]
        return replace(self, rotations=torch.where(which[:, None], torch.cat(product, dim=1), self.rotations))

    @property
    def is_flat(self) -> bool:
        return self.log_scales.shape[1] == 2

    @property
    def scales(self) -> Float[Tensor, "n axes"]:
        return self.log_scales.exp()

    @property
    def opacities(self) -> Float[Tensor, "n"]:
        return self.opacity_logits.sigmoid()

    @property
    def axes(self) -> Float[Tensor, "n 3 axes"]:
        """R diag(s): the columns are the principal axes, each one standard deviation long."""
        return self.rotation_matrices[..., : self.log_scales.shape[1]] * self.scales[:, None, :]

    @property
    def normals(self) -> Float[Tensor, "n 3"]:
        """The unit normal of a disc, or the direction of an ellipsoid's shortest axis."""
        return self.rotation_matrices.take_along_dim(self._normal_axis[:, None, None], dim=2)[..., 0]

    @property
    def rotation_matrices(self) -> Float[Tensor, "n 3 3"]:
        w, x, y, z = torch.nn.functional.normalize(self.rotations, dim=-1).unbind(-1)
        entries = [
            *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        ]
        return torch.stack(entries, dim=-1).view(-1, 3, 3)

    @property
    def _normal_axis(self) -> Int[Tensor, "n"]:
        return torch.full((len(self),), 2, device=self.means.device) if self.is_flat else self.log_scales.argmin(dim=1)
