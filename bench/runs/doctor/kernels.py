"""Each CUDA kernel against its CPU counterpart, on the same small input."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench.nets.backbones import build_backbone
from bench.nets.config import PTV3_PRESETS, SPUNET_PRESETS, Ptv3Config, SpUNetConfig
from bench.nets.sparse.convolve import convolve
from bench.nets.sparse.sites import Sites
from bench.nets.training.loop import seeded
from bench.nets.voxels import Voxels
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.photometric import photometric_loss
from bench.splat.random_scene import random_scene
from bench.splat.render import render
from bench.splat.tracing import tracer_for

Outputs = Mapping[str, Tensor]


@dataclass(frozen=True)
class Parity:
    name: str
    error: float
    """|device - CPU| / |CPU|."""
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


def kernel_parities(device: torch.device) -> Iterator[Parity]:
    for kernel, (compute, tolerance) in _KERNELS.items():
        expected, found = compute(torch.device("cpu")), compute(device)
        for name, reference in expected.items():
            error = (found[name].detach().cpu() - reference.detach()).norm() / reference.detach().norm()
            yield Parity(f"{kernel}: {name}", float(error), tolerance)


def _noise(*shape: int, device: torch.device) -> Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(len(shape))).to(device)


def _scene(axes: int = 3) -> tuple[Gaussians, Camera]:
    gaussians, camera = random_scene(0, count=3000, width=203, height=150, degree=3, axes=axes)
    # gsplat caps alpha at 0.999, where 3DGS and our kernels cap it at 0.99.
    logits = gaussians.opacity_logits.clamp(max=4.5)
    return replace(gaussians, log_scales=gaussians.log_scales - 2, opacity_logits=logits), camera


def _rasterised(axes: int, device: torch.device) -> Outputs:
    gaussians, camera = _scene(axes)
    gaussians = gaussians.to(device).map(Tensor.requires_grad_)
    rendering = render(gaussians, camera, surface=gaussians.is_flat)
    (rendering.image * _noise(*rendering.image.shape, device=device)).sum().backward()
    gradients = {f"gradient of {name}": tensor.grad for name, tensor in vars(gaussians).items()}
    normals = {"normals": rendering.surface.normals} if rendering.surface else {}
    return {"image": rendering.image, "alpha": rendering.alpha, **normals, **gradients}


def _photometric(device: torch.device) -> Outputs:
    image, target = _noise(2, 3, 50, 70, device=device)
    loss = photometric_loss(image := image.clone().requires_grad_(), target)
    return {"loss": loss, "gradient": torch.autograd.grad(loss, image)[0]}


def _traced(device: torch.device) -> Outputs:
    gaussians, camera = _scene()
    pixels, layers = np.arange(camera.width * camera.height), np.arange(len(gaussians)) % 4 - 1
    traced = tracer_for(gaussians.to(device), camera, layers)
    weights, features = traced.weights(pixels, pixels % 3), _noise(len(gaussians), 6, device=device)
    blended = weights @ features[weights.gaussians]
    silhouettes = np.zeros((3, len(pixels)), np.float32)
    silhouettes[traced.silhouettes(0.5)] = 1
    return {
        "W f": blended,
        "W'g": torch.zeros_like(features).index_copy_(0, weights.gaussians, weights.spread(blended)),
        "silhouettes": torch.from_numpy(silhouettes),
        "heaviest": torch.from_numpy(traced.heaviest()).float(),
    }


def _cells(device: torch.device) -> Tensor:
    return (30 * _noise(6000, 3, device=device)).long().unique(dim=0)


def _convolved(device: torch.device) -> Outputs:
    grid = _cells(device)
    features = (_noise(len(grid), 32, device=device) - 0.5).requires_grad_()
    taps = (_noise(27, 32, 48, device=device) - 0.5).requires_grad_()
    output = convolve(features, taps, Sites(grid, torch.zeros_like(grid[:, 0])).neighbours(3))
    d_features, d_taps = torch.autograd.grad(output.square().sum(), (features, taps))
    return {"output": output, "gradient of features": d_features, "gradient of weights": d_taps}


def _inferred(config: Ptv3Config | SpUNetConfig, device: torch.device) -> Outputs:
    grid = _cells(device)
    features = _noise(len(grid), 6, device=device).requires_grad_()
    with seeded(device, 0):
        backbone = build_backbone(config, features.shape[1]).to(device).eval()
        output = backbone(Voxels(grid / 30, grid, features, torch.zeros_like(grid[:, 0])))
    return {"output": output, "gradient": torch.autograd.grad(output.square().sum(), features)[0]}


_KERNELS: Mapping[str, tuple[Callable[[torch.device], Outputs], float]] = {
    "3DGS": (partial(_rasterised, 3), 1e-2),
    "2DGS": (partial(_rasterised, 2), 1e-2),
    "photometric loss": (_photometric, 1e-2),
    "blend weights": (_traced, 1e-2),
    "convolution": (_convolved, 1e-4),
    "PTv3": (partial(_inferred, PTV3_PRESETS["default"].changed({"shuffle_orders": False})), 1e-2),
    "SparseUNet": (partial(_inferred, SPUNET_PRESETS["default"]), 1e-2),
}
