"""What frozen Gaussians look like from one camera: silhouettes, the Gaussian that each pixel shows, blend weights."""

from copy import copy
from typing import Self

import numpy as np
import torch
from jaxtyping import Int, Int32

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.cuda_tracing import CudaTracer, Indices
from bench.splat.layers import in_layers
from bench.splat.projection import as_array
from bench.splat.ray_weights import trace_rays
from bench.splat.render import project_into_tiles
from bench.splat.splats import as_splats
from bench.splat.surveys import find_heaviest, find_opaque
from bench.splat.tiles import SIDE
from bench.splat.weights import BlendWeights


def tracer_for(gaussians: Gaussians, camera: Camera, layers: Int[np.ndarray, "n"] | None = None) -> Tracer | CudaTracer:
    """The way to get a tracer. As with `render`, give it Gaussians that are on the device which should do the work."""
    # Discs are traced on the CPU wherever they are.
    return (CudaTracer if gaussians.means.is_cuda and not gaussians.is_flat else Tracer)(gaussians, camera, layers)


class Tracer:
    """Projects once, then answers for any pixels, which are numbered row by row. It runs on the CPU.

    With `layers`, each Gaussian belongs to one (or, at -1, to none), and each layer is drawn alone: nothing in another
    layer hides it. One pass then serves every cluster of a scene.
    """

    def __init__(self, gaussians: Gaussians, camera: Camera, layers: Int[np.ndarray, "n"] | None = None) -> None:
        self.camera, self._device = camera, gaussians.means.device
        splats, _, self._tiles, _ = project_into_tiles(gaussians.to("cpu"), camera, layers)
        self._splats = as_splats(as_array(splats))

    def layered(self, layers: Int[np.ndarray, "n"]) -> Self:
        """From a tracer made without layers, the one made with these, at a fraction of the cost."""
        if not layers.any():
            return self
        tracer = copy(self)
        tracer._tiles = in_layers(self._tiles, layers.astype(np.int32, copy=False))
        return tracer

    def silhouettes(self, min_alpha: float) -> tuple[Indices, Indices]:
        """Every (layer, pixel) at which the layer's alpha exceeds `min_alpha`, tile by tile."""
        return find_opaque(self._splats, self._tiles, float(min_alpha), self.camera.width, self.camera.height)

    def heaviest(self) -> Int32[np.ndarray, "height width"]:
        """The Gaussian of greatest weight in each pixel of layer 0, or -1."""
        shown = np.full((self._tiles.down * SIDE, self._tiles.across * SIDE), -1, np.int32)
        find_heaviest(self._splats, self._tiles, shown)
        return shown[: self.camera.height, : self.camera.width]

    def weights(self, pixels: Indices, layers: Indices | int = 0, min_weight: float = 0.0) -> BlendWeights:
        """One row of W for each of `pixels`, in its layer, without the entries of `min_weight` or less.

        They are on the Gaussians' device.
        """
        y, x = np.divmod(pixels.astype(np.int64), self.camera.width)
        arrays = trace_rays(self._splats, self._tiles, np.asarray(layers, np.int64), y, x, float(min_weight))
        return BlendWeights(*map(torch.from_numpy, arrays)).to(self._device)
