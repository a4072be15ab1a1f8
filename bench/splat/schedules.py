"""When a fit changes its rates, resolution and population. Steps count from 1."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch

from bench.splat.config import FitConfig
from bench.splat.population import Population


class Schedule(Protocol):
    initial_opacity: float
    random_background: bool
    max_scale: float | None
    """Of a Gaussian among the cameras. One that is farther away may be larger in proportion."""

    def rates(self, step: int) -> dict[str, float]: ...

    def shrink(self, step: int) -> int:
        """By how much images are shrunk."""

    def sh_degree(self, step: int) -> int: ...

    def is_growing(self, step: int) -> bool: ...

    def adapt(self, step: int, population: Population, generator: torch.Generator) -> None:
        """Densify and prune, if this is a step for it."""


@dataclass
class StandardSchedule:
    """That of 3DGS (Kerbl et al., 2023), which has 30,000 steps."""

    config: FitConfig
    extent: float
    """1.1 times the radius of the cameras."""
    initial_opacity: float = 0.1
    random_background: bool = False
    max_scale: float | None = None

    def rates(self, step: int) -> dict[str, float]:
        return {
            "means": 1.6e-4 * self.extent * 0.01 ** (step / self.config.steps),
            "log_scales": 5e-3,
            "rotations": 1e-3,
            "opacity_logits": 0.05,
            "colours": 2.5e-3,
            "highlights": 2.5e-3 / 20,
        }

    def shrink(self, step: int) -> int:
        return 1

    def sh_degree(self, step: int) -> int:
        return step // 1000

    def is_growing(self, step: int) -> bool:
        return step < self.config.steps / 2

    def adapt(self, step: int, population: Population, generator: torch.Generator) -> None:
        if step > 500 and step % 100 == 0:
            gaussians = population.gaussians(0)
            is_huge = (gaussians.scales.amax(dim=1) > 0.1 * self.extent) & (step > 3000)
            grow = population.mean_gradients() >= 2e-4
            population.densify(grow, (gaussians.opacities < 0.005) | is_huge, 0.01 * self.extent, generator)
        if step % 3000 == 0:
            population.cap_opacity(0.01)


@dataclass
class FastSchedule:
    """Coarse to fine, growing evenly to a budget, so that the time of a fit is known before it starts.

    A random background forces surfaces to be opaque, which they must be when an object is drawn alone. It also
    rewards huge Gaussians, which would veil every view but those that were fitted, so their size is capped.
    """

    config: FitConfig
    budget: int
    initial_opacity: float = 0.3
    random_background: bool = True
    max_scale: float | None = 0.2

    _ROUNDS = 14
    _GROWING_SHARE = 0.7

    def rates(self, step: int) -> dict[str, float]:
        progress = step / self.config.steps
        cooling = min(1.0, 0.1 + 3 * (1 - progress))
        return {
            "means": 6e-4 * 0.03**progress,
            "log_scales": 1.2e-2 * cooling,
            "rotations": 4e-3 * cooling,
            "opacity_logits": 0.05 * cooling,
            "colours": 1e-2 * cooling,
            "highlights": 5e-4 * cooling,
        }

    def shrink(self, step: int) -> int:
        progress = step / self.config.steps
        return 4 if progress < 0.25 else 2 if progress < 0.7 else 1

    def sh_degree(self, step: int) -> int:
        return int(step > self.config.steps / 2) * self.config.sh_degree

    def is_growing(self, step: int) -> bool:
        return step <= self._GROWING_SHARE * self.config.steps

    def adapt(self, step: int, population: Population, generator: torch.Generator) -> None:
        interval = max(20, int(self._GROWING_SHARE * self.config.steps / self._ROUNDS))
        if step % interval:
            return
        rounds_left = int(self._GROWING_SHARE * self.config.steps - step) // interval + 1
        prune = population.gaussians(0).opacities < 0.03
        alive = len(population) - int(prune.sum())
        need = population.mean_gradients() * ~prune
        count = int(alive * ((self.budget / max(alive, 1)) ** (1 / rounds_left) - 1))
        grow = torch.zeros_like(prune).index_fill_(0, need.topk(min(max(count, 0), alive)).indices, True)
        population.densify(grow & (need > 0), prune, 0.003, generator)


@dataclass
class ScanSchedule(FastSchedule):
    """A few hundred steps are enough for Gaussians that start on the surface, nearly opaque and in their colours."""

    budget: int = 0
    initial_opacity: float = 0.8
    max_scale: float | None = None

    # A scan's normals are better than the images can tell, so rotations move slowly.
    _GAINS: ClassVar[dict[str, float]] = {"log_scales": 1.5, "rotations": 0.25, "colours": 2, "highlights": 4}

    def rates(self, step: int) -> dict[str, float]:
        return {name: rate * self._GAINS.get(name, 1) for name, rate in super().rates(step).items()}

    def shrink(self, step: int) -> int:
        return 1
