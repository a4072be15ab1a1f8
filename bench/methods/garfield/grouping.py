"""The contrastive loss, in which each ray takes one of its masks and is seen at a size that suits that mask."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from bench.methods.common.patches import Batch, Patches

Affinity = Callable[[Float[Tensor, "*n f"], Float[Tensor, "*n"]], Float[Tensor, "*n a"]]
"""From unit features and sizes to unit affinity vectors."""


@dataclass(frozen=True, eq=False)
class Lesson:
    batch: Batch
    rays: Int[Tensor, "groups group"]
    patches: Int[Tensor, "groups group"]
    masks: Int[Tensor, "patches depth"]
    """Those over each patch, smallest first, and then padding."""
    chances: Float[Tensor, "patches depth"]
    """Of taking each or a smaller one."""
    bounds: Float[Tensor, "patches depth+1"]
    """0, and then their sizes."""

    @staticmethod
    def of(
        batch: Batch, patches: Patches, sizes: Float[np.ndarray, "masks"], max_size: float, group: int
    ) -> Lesson | None:
        """None if no two rays have a mask that is small enough."""
        held = patches.masks & (sizes < max_size)
        rays: np.ndarray = np.flatnonzero(held.any(axis=1)[batch.patches])
        if len(rays) < 2:
            return None
        group = min(group, len(rays))
        rays = rays[: len(rays) // group * group].reshape(-1, group)
        masks = np.argsort(np.where(held, sizes, np.inf), axis=1)[:, : held.sum(axis=1).max()]
        held = np.take_along_axis(held, masks, axis=1)
        # Small masks are favoured: each counts by -log of its share of the area.
        areas = patches.areas @ patches.masks
        odds = (held * -np.log((areas / (areas.sum() + 1)).clip(min=1e-12))[masks]).cumsum(axis=1)
        chances = (odds / odds[:, -1:].clip(min=1e-12)).astype(np.float32)
        bounds = np.pad(np.where(held, sizes[masks], 0), ((0, 0), (1, 0))).astype(np.float32)
        return Lesson(batch, *map(batch.tensor, (rays, batch.patches[rays], masks, chances, bounds)))

    def draw(self, generator: torch.Generator) -> tuple[Int[Tensor, "groups group"], Float[Tensor, "groups group"]]:
        """Each ray's mask, and a size from the next smaller mask's up to its own.

        A group shares its random numbers, so that rays with the same masks take the same one.
        """
        pick, share = torch.rand(2, len(self.rays), 1, generator=generator, device=self.rays.device)
        depth = (self.chances[self.patches] <= pick[..., None]).sum(dim=2)
        low, high = self.bounds[self.patches, depth], self.bounds[self.patches, depth + 1]
        return self.masks[self.patches, depth], low.lerp(high, share)

    def loss(
        self, affinity: Affinity, max_size: float, generator: torch.Generator, features: Float[Tensor, "members f"]
    ) -> Float[Tensor, ""]:
        rendered = normalize(self.batch.weights @ normalize(features)).index_select(0, self.rays.flatten())
        rendered, (masks, sizes) = rendered.unflatten(0, self.rays.shape), self.draw(generator)
        growth = torch.rand(len(sizes), 1, generator=generator, device=sizes.device)
        own, larger = (_distances(affinity(rendered, at)) for at in (sizes, sizes + growth * (max_size - sizes)))
        # What is one thing at a size is one thing at any larger size too.
        return torch.where(masks[:, :, None] == masks[:, None], own + larger, (1 - own).relu()).mean()


def _distances(units: Float[Tensor, "groups group a"]) -> Float[Tensor, "groups group group"]:
    return (2 - 2 * units @ units.mT).clamp(min=1e-5).sqrt()
