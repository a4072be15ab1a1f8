"""A scene as 3D Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Single-precision parameters before their activations, as 3DGS optimises and stores them."""

    means: Float[Tensor, "n 3"]
    log_scales: Float[Tensor, "n 3"]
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

    @property
    def scales(self) -> Float[Tensor, "n 3"]:
        return self.log_scales.exp()

    @property
    def opacities(self) -> Float[Tensor, "n"]:
        return self.opacity_logits.sigmoid()

    @property
    def axes(self) -> Float[Tensor, "n 3 3"]:
        """R diag(s): the columns are the principal axes, each one standard deviation long."""
        w, x, y, z = torch.nn.functional.normalize(self.rotations, dim=-1).unbind(-1)
        entries = [
            *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        ]
        return torch.stack(entries, dim=-1).view(-1, 3, 3) * self.scales[:, None, :]
