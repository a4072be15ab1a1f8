"""Hierarchical contrast: a ray is drawn to other patches by how many masks they share with its own."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import pad

from bench.methods.common.patches import Batch


def tiers(masks: Bool[np.ndarray, "patches masks"]) -> Int[np.ndarray, "patches patches"]:
    """Row a ranks the patches by how many masks they share with a, from 0 for the most. The least is -1: unrelated."""
    correlation = masks.astype(np.float32) @ masks.T
    ranks = np.array([np.unique(-row, return_inverse=True)[1] for row in correlation])
    return np.where(ranks < ranks.max(axis=1, keepdims=True), ranks, -1)


@dataclass(frozen=True, eq=False)
class Lesson:
    batch: Batch
    rays: Int[Tensor, "rays"]
    """Those of the batch that take part."""
    patches: Int[Tensor, "rays"]
    sizes: Float[Tensor, "patches"]
    relatives: Int[Tensor, "patches most"]
    """Each patch's related ones, nearest tier first, and then padding."""
    tier_starts: Int[Tensor, "patches most"]
    """Where in its row each relative's tier begins."""
    weights: Float[Tensor, "patches most"]

    @staticmethod
    def of(batch: Batch, masks: Bool[np.ndarray, "patches masks"], min_rays: int, decay: float) -> Lesson | None:
        """None if no patch has both relatives and strangers."""
        rays = np.flatnonzero(np.bincount(batch.patches)[batch.patches] > min_rays)
        present, patches, sizes = np.unique(batch.patches[rays], return_inverse=True, return_counts=True)
        if len(present) < 2 or (ranks := tiers(masks[present])).max() < 0:
            return None
        relatives = np.argsort(np.where(ranks < 0, len(ranks), ranks), axis=1)[:, : (ranks >= 0).sum(axis=1).max()]
        ranks = np.take_along_axis(ranks, relatives, axis=1)
        peers = ranks[:, :, None] == ranks[:, None]
        weights = (ranks >= 0) * decay ** ranks.clip(min=0) / peers.sum(axis=2)
        starts, sizes = peers.argmax(axis=2), sizes.astype(np.float32)
        arrays: list[np.ndarray] = [rays, patches, sizes, relatives, starts, weights.astype(np.float32)]
        return Lesson(batch, *map(batch.tensor, arrays))

    @property
    def members(self) -> Int[Tensor, "members"]:
        return self.batch.weights.gaussians

    def contrast(self, features: Float[Tensor, "members d"]) -> Float[Tensor, ""]:
        """Summed over the rays."""
        rendered = (self.batch.weights @ features).index_select(0, self.rays)
        rendered = rendered / rendered.detach().norm(dim=1, keepdim=True).clamp(min=1e-6)
        means = self._means(rendered)
        with torch.no_grad():
            spreads = self._means((rendered - means[self.patches]).norm(dim=1, keepdim=True))
            temperatures = (10 * spreads / (self.sizes[:, None] + 10).log()).clamp(0.5, 1)
        errors = -(rendered @ (means / temperatures).T).log_softmax(dim=1).gather(1, self.relatives[self.patches])
        # No patch may be nearer than one of an earlier tier, so its error is raised to the worst of theirs.
        floors = pad(errors.cummax(dim=1).values, (1, 0)).gather(1, self.tier_starts[self.patches])
        return (torch.maximum(errors, floors) * self.weights[self.patches]).sum()

    def _means(self, values: Float[Tensor, "rays d"]) -> Float[Tensor, "patches d"]:
        sums = values.new_zeros(len(self.sizes), values.shape[1]).index_add(0, self.patches, values)
        return sums / self.sizes[:, None]
