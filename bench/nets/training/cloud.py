"""What a network learns from: points, or Gaussians, with all that is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True, eq=False)
class Cloud:
    """In metres, with z up."""

    positions: Float[np.ndarray, "n 3"]
    colours: Float[np.ndarray, "n 3"]
    """From 0 to 1."""
    normals: Float[np.ndarray, "n 3"]

    axes: Float[np.ndarray, "n 3 3"] | None = None
    """Orthonormal columns of either sign, from a Gaussian's longest axis to its shortest or its disc's normal."""
    log_scales: Float[np.ndarray, "n scales"] | None = None
    sh: Float[np.ndarray, "n coefficients 3"] | None = None
    weights: Float[np.ndarray, "n"] | None = None
    """Grid sampling chooses in proportion to these; without them, evenly."""

    classes: Int[np.ndarray, "n"] | None = None
    """-1 is unlabelled."""
    instances: Int[np.ndarray, "n"] | None = None
    """-1 is no object."""

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(**{name: array[index] for name, array in self.arrays().items()})

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def joined(cls, clouds: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(cloud)[name] for cloud in clouds]) for name in clouds[0].arrays()})
