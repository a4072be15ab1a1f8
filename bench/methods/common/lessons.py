"""Pull the rays of a mask together, and push masks apart: TreeGaussian's form, and OpenGaussian's."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from bench.methods.common.config import TrainingConfig
from bench.methods.common.rays import Rays

_LEAST_RANK_WEIGHT = 0.1
_HARD_RANK_WEIGHT = 0.9


@dataclass(frozen=True, eq=False)
class Lesson:
    """What one view teaches in one stage of TreeGaussian, whose equation numbers these are."""

    rays: Rays
    pull_weights: Float[Tensor, "segments"]
    pairs: Int[Tensor, "2 pairs"]
    push_weights: Float[Tensor, "pairs"]

    @staticmethod
    def of(
        rays: Rays,
        config: TrainingConfig,
        pulls: Bool[np.ndarray, "segments"] | bool = True,
        pushes: Bool[np.ndarray, "segments"] | bool = True,
    ) -> Lesson:
        """Segments push only those of their own node."""
        siblings = np.bincount(rays.nodes)[rays.nodes]
        # n of a segment's A pixels, drawn without replacement, estimate its sum of squares with this factor.
        pull = (rays.areas - 1) / np.maximum(rays.sizes.cpu().numpy() - 1, 1) * (pulls & config.pull)
        if config.pull_reduction == "mean":
            pull /= rays.areas * siblings
        pairs = _sibling_pairs(rays.nodes, pushes & config.push)
        push = 2 / (siblings * (siblings - 1))[pairs[0]]
        arrays = (pull.astype(np.float32), pairs, push.astype(np.float32))
        return Lesson(rays, *(torch.from_numpy(array).to(rays.members.device) for array in arrays))

    @property
    def members(self) -> Int[Tensor, "members"]:
        return self.rays.members

    def loss(self, features: Float[Tensor, "members d"], push_offset: float) -> Float[Tensor, ""]:
        """Equations 3 and 4, or 5 and 6, summed over the nodes."""
        rendered, segments = self.rays.blend(features), self.rays.segments
        prototypes = self.rays.means(rendered)
        # Deviations from a mean sum to zero, so nothing is lost by holding the prototypes still.
        deviations = rendered - prototypes.detach().index_select(0, segments)
        pull = self.pull_weights.index_select(0, segments) @ deviations.square().sum(dim=1)
        gaps = prototypes.index_select(0, self.pairs[0]) - prototypes.index_select(0, self.pairs[1])
        return pull + self.push_weights @ (gaps.square().sum(dim=1) + push_offset).reciprocal()


def _sibling_pairs(nodes: Int[np.ndarray, "segments"], pushes: np.ndarray | bool) -> Int[np.ndarray, "2 pairs"]:
    """Each segment that pushes, with each later one of its node. Segments come sorted by node."""
    segments = np.arange(len(nodes))
    later = (np.searchsorted(nodes, nodes, "right") - segments - 1) * pushes
    firsts = segments.repeat(later)
    return np.array([firsts, firsts + 1 + np.arange(len(firsts)) - (later.cumsum() - later)[firsts]])


def as_colours(features: Float[Tensor, "n d"]) -> Float[Tensor, "n d"]:
    """OpenGaussian blends its features at unit length, moved into [0, 1]."""
    return (normalize(features, dim=1) + 1) / 2


def ranked_loss(
    rays: Rays, features: Float[Tensor, "members d"], pull_weight: float, hardest_only: bool = False
) -> Float[Tensor, ""]:
    """OpenGaussian's loss on raw features, for rays of one node. It casts them with `min_alpha` 0.7."""
    pull, squared_gaps = pull_and_gaps(rays, as_colours(features))
    return pull_weight * pull + weighted_push(squared_gaps, rank_weights(squared_gaps, hardest_only))


def pull_and_gaps(
    rays: Rays, values: Float[Tensor, "members d"]
) -> tuple[Float[Tensor, ""], Float[Tensor, "segments segments"]]:
    """The mean over segments of their rays' mean distance to the prototype; squared distances between prototypes."""
    rendered = rays.blend(values)
    prototypes = rays.means(rendered)
    distances = (rendered - prototypes.index_select(0, rays.segments)).norm(dim=1, keepdim=True)
    return rays.means(distances).mean(), (prototypes[:, None] - prototypes).square().sum(dim=2)


def weighted_push(squared_gaps: Float[Tensor, "n n"], weights: Float[Tensor, "n n"]) -> Float[Tensor, ""]:
    """The mean over pairs of different segments of weight / (1 + squared distance)."""
    terms = weights / (1 + squared_gaps)
    return (terms.sum() - terms.trace()) / max(len(terms) * (len(terms) - 1), 1)


def rank_weights(squared_gaps: Float[Tensor, "n n"], hardest_only: bool = False) -> Float[Tensor, "n n"]:
    """From 0.1 for a segment itself to 1 for its nearest. With `hardest_only`, those under 0.9 fall to 0.1."""
    ranks = (1 / (1 + squared_gaps.detach())).fill_diagonal_(0).argsort(dim=1).argsort(dim=1)
    weights = _LEAST_RANK_WEIGHT + (1 - _LEAST_RANK_WEIGHT) * ranks / max(len(ranks) - 1, 1)
    return weights.where(weights >= _HARD_RANK_WEIGHT, _LEAST_RANK_WEIGHT) if hardest_only else weights
