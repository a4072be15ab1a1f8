"""The physical size of masks, which the paper calls scale."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from bench.methods.common.clustering import nearest_donors
from bench.methods.common.patches import Batch, Patches
from bench.methods.common.sight import Sight

_ONE_DEVIATION = (0.1587, 0.8413)  # The quantiles of a normal distribution.
_QUANTILES = 101
_LEAST = 1e-6


def mask_sizes(
    positions: Float[Tensor, "gaussians 3"], patches: Patches, batches: Sequence[Batch]
) -> Float[np.ndarray, "masks"]:
    """The length of twice the spread, along each axis, of the points that a mask shows; infinite if it shows none.

    The spread comes from quantiles, since rays on a mask's edge land on whatever is far behind it.
    """
    sizes, homogeneous = np.full(patches.masks.shape[1], np.inf), torch.nn.functional.pad(positions, (0, 1), value=1)
    if not batches:
        return sizes
    sums = torch.cat([batch.weights @ homogeneous[batch.weights.gaussians] for batch in batches]).cpu().numpy()
    owners = np.concatenate([batch.patches for batch in batches])
    pixels = patches.areas[owners] / np.bincount(owners)[owners]  # that each ray stands for
    for mask, held in enumerate(patches.masks[owners].T & (sums[:, 3] > 0)):
        if held.any():
            points = sums[held, :3] / sums[held, 3:]
            low, high = np.quantile(points, _ONE_DEVIATION, axis=0, method="inverted_cdf", weights=pixels[held])
            sizes[mask] = max(np.linalg.norm(high - low), _LEAST)
    return sizes


def size_quantiles(sizes: Float[np.ndarray, "masks"], max_size: float) -> Float[np.ndarray, "quantiles"]:
    """Those of the scene's masks, stretched to run from 0 to `max_size`."""
    return np.quantile(np.r_[0, sizes[sizes < max_size], max_size], np.linspace(0, 1, _QUANTILES)).astype(np.float32)


def normal_scores(sizes: Float[Tensor, "*n"], quantiles: Float[Tensor, "quantiles"]) -> Float[Tensor, "*n"]:
    """Sizes as the network gets them: mapped so that those of the scene's masks are normally distributed."""
    above = torch.searchsorted(quantiles, sizes.contiguous()).clamp(1, len(quantiles) - 1)
    low, high = quantiles[above - 1], quantiles[above]
    rank = above - 1 + ((sizes - low) / (high - low).clamp(min=_LEAST)).clamp(0, 1)
    return torch.special.ndtri((rank + 0.5) / len(quantiles))


def usual_sizes(
    positions: Float[np.ndarray, "gaussians 3"], sights: Sequence[Sight], sizes: Sequence[np.ndarray], level: int
) -> Float[np.ndarray, "gaussians"]:
    """The geometric mean size of one level's masks over each Gaussian, or over the nearest that has any."""
    logs, counts = np.zeros((2, len(positions)))
    for sight, own in zip(sights, sizes, strict=True):
        values = np.append(np.log(own[sight.tree.masks]), np.inf)[sight.masks(level)]
        known = np.isfinite(values) & (sight.shown >= 0)
        logs += np.bincount(sight.shown[known], values[known], len(positions))
        counts += np.bincount(sight.shown[known], minlength=len(positions))
    return np.exp(logs / counts.clip(min=1), dtype=np.float32)[nearest_donors(positions, counts > 0)]
