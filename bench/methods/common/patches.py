"""Patches, which are the pixels that share one set of masks, and batches of kept rays into them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from bench.methods.common.clustering import nearest_donors
from bench.methods.common.field_config import FieldConfig
from bench.methods.common.rays import sample_by_segment
from bench.priors.masks import Masks
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.tracing import tracer_for
from bench.splat.weights import BlendWeights


@dataclass(frozen=True, eq=False)
class Patches:
    labels: Int[np.ndarray, "pixels"]
    """-1 where there is no mask, or the patch is too small."""
    masks: Bool[np.ndarray, "patches masks"]
    """Which masks hold each, counting what other masks paint over."""
    areas: Int[np.ndarray, "patches"]

    @staticmethod
    def of(masks: Masks, min_share: float) -> Patches:
        # A sum of random 64-bit numbers stands for a set of masks, so memory does not grow with their count.
        signatures = np.zeros(masks.labels.shape[1:], np.uint64)
        for index, number in enumerate(np.random.default_rng(0).integers(2**64, size=len(masks), dtype=np.uint64)):
            np.add(signatures, number, out=signatures, where=masks[index])
        _, first, labels, areas = np.unique(
            signatures.ravel(), return_index=True, return_inverse=True, return_counts=True
        )
        y, x = np.divmod(first, masks.labels.shape[2])
        held = (masks.bits[:, y, x // 8] >> (7 - x % 8) & 1).T.astype(bool)
        kept = held.any(axis=1) & (areas >= min_share * signatures.size)
        return Patches(np.where(kept, kept.cumsum() - 1, -1)[labels], held[kept], areas[kept])

    def within(self, region: Bool[np.ndarray, "pixels"]) -> Patches:
        labels = np.where(region, self.labels, -1)
        return Patches(labels, self.masks, np.bincount(labels + 1, minlength=len(self.areas) + 1)[1:])


@dataclass(frozen=True, eq=False)
class Batch:
    """Rays of one view, in random order."""

    pixels: Int[np.ndarray, "rays"]
    patches: Int[np.ndarray, "rays"]
    weights: BlendWeights

    def tensor(self, array: np.ndarray) -> Tensor:
        """Beside the weights."""
        return torch.from_numpy(array).to(self.weights.values.device)


def cast_batches(
    gaussians: Gaussians, camera: Camera, patches: Patches, config: FieldConfig, rng: np.random.Generator
) -> list[Batch]:
    """None for a view without patches."""
    drawn = rng.permutation(sample_by_segment(patches.labels, patches.areas, config.rays, rng))
    if not len(drawn):
        return []
    tracer = tracer_for(gaussians, camera)
    # Quotas are rounded up, and what is over the budget must not make a batch of its own.
    parts = np.array_split(drawn, -(-min(len(drawn), config.rays or len(drawn)) // config.batch))
    return [Batch(part, patches.labels[part], tracer.weights(part, min_weight=config.min_weight)) for part in parts]


def well_seen_donors(gaussians: Gaussians, batches: Iterable[Batch], min_seen: float) -> Int[np.ndarray, "gaussians"]:
    """Each Gaussian itself, or if the rays taught it too little, the nearest that they did teach."""
    seen = np.zeros(len(gaussians), np.float32)
    for weights in (batch.weights for batch in batches):
        sums = weights.spread(weights.values.new_ones(len(weights), 1))
        seen[weights.gaussians.cpu().numpy()] += sums[:, 0].cpu().numpy()
    return nearest_donors(gaussians.means.cpu().numpy(), seen > min_seen)
