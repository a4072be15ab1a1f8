"""Contrastive learning of features that groups of Gaussians share: anchors, segments or instances."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from bench.methods.common.adam import descend
from bench.methods.common.lessons import as_colours, pull_and_gaps, rank_weights, weighted_push
from bench.methods.common.rays import Rays
from bench.methods.instancegaussian.config import InstanceGaussianConfig
from bench.methods.opengaussian.config import PhaseConfig
from bench.methods.opengaussian.supervision import Supervision

_RANKED_SHARE = 0.1  # Of a code's steps, before the margin applies.


class SharedFeatures:
    """One feature for each owner, drawn by all of its Gaussians."""

    def __init__(
        self,
        supervision: Supervision,
        owners: Int[np.ndarray, "gaussians"],
        config: InstanceGaussianConfig,
        rng: np.random.Generator,
        generator: torch.Generator,
    ) -> None:
        self._config, self._generator = config, generator
        self._owners = torch.from_numpy(owners).long().to(supervision.gaussians.means.device)
        self._rays: Sequence[Rays] = [shared(rays, self._owners) for rays in supervision.rays]
        self.values = supervision.random_features(owners.max() + 1, rng)

    def of_gaussians(self) -> Float[Tensor, "gaussians d"]:
        return self.values[self._owners]

    def learn_anchors(self) -> None:
        """OpenGaussian's loss, and then the same without the pairs that are already far apart."""
        margin = self._config.margin
        self._descend(self._config.features, lambda _, gaps: rank_weights(gaps))
        self._descend(self._config.settling, lambda _, gaps: rank_weights(gaps) * (gaps <= margin))

    def learn_codes(self, phase: PhaseConfig) -> None:
        """After a start with OpenGaussian's loss, all pairs within the margin repel alike, and no others."""

        def weights(step: int, gaps: Tensor) -> Tensor:
            return rank_weights(gaps) if step < _RANKED_SHARE * phase.steps else (gaps <= self._config.margin).float()

        self._descend(phase, weights)

    def _descend(self, phase: PhaseConfig, push_weights: Callable[[int, Tensor], Tensor]) -> None:
        def loss(step: int, rays: Rays, own: Tensor) -> Tensor:
            pull, squared_gaps = pull_and_gaps(rays, as_colours(own))
            return self._config.pull * pull + weighted_push(squared_gaps, push_weights(step, squared_gaps))

        self.values = descend(self.values, self._rays, loss, phase.steps, phase.rate, self._generator)


def shared(rays: Rays, owners: Int[Tensor, "gaussians"]) -> Rays:
    """The same rays, with owners as their members."""
    members, rows = owners[rays.members].unique(return_inverse=True)
    return replace(rays, members=members, blend=lambda values: rays.blend(values.index_select(0, rows)), weights=None)
