"""Coloured points."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt8


@dataclass(frozen=True, eq=False)
class PointCloud:
    positions: Float[np.ndarray, "n 3"]
    colours: UInt8[np.ndarray, "n 3"]

    def __len__(self) -> int:
        return len(self.positions)

    @staticmethod
    def empty() -> PointCloud:
        return PointCloud(np.zeros((0, 3)), np.zeros((0, 3), np.uint8))
