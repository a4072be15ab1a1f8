"""Gaussians under optimisation, whose number may change."""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.render import Rendering

_SPLIT_SHRINK = 1.6


class Population:
    def __init__(self, gaussians: Gaussians, fixed_centres: bool) -> None:
        fields = vars(gaussians).copy()
        sh = fields.pop("sh")
        fields |= {"colours": sh[:, :1], "highlights": sh[:, 1:]}
        self._parameters = {name: tensor.contiguous().clone().requires_grad_() for name, tensor in fields.items()}
        self._parameters["means"].requires_grad_(not fixed_centres)
        groups = [{"params": [tensor], "name": name} for name, tensor in self._parameters.items()]
        self._optimiser = torch.optim.Adam(groups, eps=1e-15, fused=True)
        self._forget_gradients()

    def __len__(self) -> int:
        return len(self._parameters["means"])

    def gaussians(self, sh_degree: int = 3) -> Gaussians:
        fields = self._parameters.copy()
        colours, highlights = fields.pop("colours"), fields.pop("highlights")
        sh = torch.cat([colours, highlights[:, : (sh_degree + 1) ** 2 - 1]], dim=1) if sh_degree else colours
        return Gaussians(**fields, sh=sh)

    def step(self, rates: dict[str, float]) -> None:
        for group in self._optimiser.param_groups:
            group["lr"] = rates[group["name"]]
        self._optimiser.step()
        self._optimiser.zero_grad()

    def note_gradients(self, rendering: Rendering, camera: Camera) -> None:
        assert rendering.screen.grad is not None
        x, y = rendering.screen.grad.reshape(len(self), -1)[:, :2].unbind(1)
        self._gradient_sums += torch.hypot(x * (camera.width / 2), y * (camera.height / 2))
        self._sightings += rendering.in_view

    def mean_gradients(self) -> Float[Tensor, "n"]:
        """Of each Gaussian's position in an image that spans -1 to 1, over the steps since the last change."""
        return self._gradient_sums / self._sightings.clamp(min=1)

    @torch.no_grad()
    def densify(
        self, grow: Bool[Tensor, "n"], prune: Bool[Tensor, "n"], split_above: float, generator: torch.Generator
    ) -> None:
        """A small Gaussian grows by cloning; a large one gives way to two smaller ones, drawn from it."""
        gaussians = self.gaussians(0)
        grow = grow & ~prune
        split = grow & (gaussians.scales.amax(dim=1) > split_above)
        kept, cloned, halved = (torch.nonzero(flags)[:, 0] for flags in (~prune & ~split, grow & ~split, split))
        halves = halved.repeat(2)
        draws = torch.randn(len(halves), 3, 1, generator=generator).to(halves.device)
        offsets = (gaussians[halves].axes @ draws)[..., 0]
        self._take(torch.cat([kept, cloned, halves]), inherited=len(kept))
        self._parameters["means"][len(self) - len(halves) :] += offsets
        self._parameters["log_scales"][len(self) - len(halves) :] -= math.log(_SPLIT_SHRINK)

    @torch.no_grad()
    def cap_opacity(self, ceiling: float) -> None:
        logits = self._parameters["opacity_logits"].clamp_(max=math.log(ceiling / (1 - ceiling)))
        for moment in ("exp_avg", "exp_avg_sq"):
            self._optimiser.state[logits][moment].zero_()

    @torch.no_grad()
    def cap_scales(self, share: float) -> None:
        """To a share of each Gaussian's distance from the origin, or of 1 if that is more."""
        distances = self._parameters["means"].norm(dim=1, keepdim=True).clamp_(min=1)
        self._parameters["log_scales"].clamp_(max=(share * distances).log_())

    def _take(self, rows: Int[Tensor, "m"], inherited: int) -> None:
        """Keep these rows. Those after the first `inherited` are new Gaussians, for which Adam starts afresh."""
        for group in self._optimiser.param_groups:
            old = group["params"][0]
            new = old[rows].requires_grad_(old.requires_grad)
            if state := self._optimiser.state.pop(old, None):
                for moment in ("exp_avg", "exp_avg_sq"):
                    state[moment] = state[moment][rows]
                    state[moment][inherited:] = 0
                self._optimiser.state[new] = state
            group["params"][0] = self._parameters[group["name"]] = new
        self._forget_gradients()

    def _forget_gradients(self) -> None:
        self._gradient_sums, self._sightings = self._parameters["means"].new_zeros(2, len(self))
