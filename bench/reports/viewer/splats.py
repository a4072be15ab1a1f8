"""Gaussians in viser's scene."""

import numpy as np
import viser

from bench.reports.viewer.session import Colours, Opacities
from bench.scene.gaussians import Gaussians

# viser stores covariances in half precision, where those of fine Gaussians would round to 0. So they are sent
# enlarged, in a node that shrinks them again.
_ENLARGED = 32
_LONGEST_AXIS = 250  # Its square is just within half precision.


class Splats:
    def __init__(self, scene: viser.SceneApi, gaussians: Gaussians, colours: Colours, opacities: Opacities) -> None:
        axes = (_ENLARGED * gaussians.scales).clamp(max=_LONGEST_AXIS)
        spans = gaussians.rotation_matrices[..., : axes.shape[1]] * axes[:, None, :]
        self._shapes = _ENLARGED * gaussians.means.numpy(), (spans @ spans.mT).numpy().astype(np.float16)
        self.node = scene.add_gaussian_splats(
            "/gaussians", *self._shapes, colours, opacities[:, None], scale=1 / _ENLARGED
        )

    def paint(self, colours: Colours, opacities: Opacities) -> None:
        """In one message of 32 bytes a Gaussian, or none if nothing changed."""
        self.node.set_gaussians(*self._shapes, colours, opacities[:, None])
