"""The two levels of the codebook: roots by feature and position, then each root's leaves by feature alone."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from bench.methods.common.lessons import as_colours
from bench.methods.common.rays import Rays, cast_rays
from bench.methods.opengaussian.codebook import Codebook, Exercise, train_through
from bench.methods.opengaussian.config import OpenGaussianConfig
from bench.methods.opengaussian.supervision import MIN_ALPHA, Supervision, Targets
from bench.progress import track

_MIN_COVER = 0.2  # A root shows in a mask if it covers this share of it,
_MAX_L1, _MAX_L2 = 0.9, 0.5  # and their features there are this close.

Features = Float[Tensor, "gaussians d"]


@dataclass(frozen=True, eq=False)
class Hierarchy:
    supervision: Supervision
    config: OpenGaussianConfig
    rng: np.random.Generator
    generator: torch.Generator

    def roots(self, features: Features) -> tuple[Features, Int[np.ndarray, "gaussians"]]:
        """The whole scene is drawn with quantised features, and compared with the targets by L1."""
        supervision, config = self.supervision, self.config
        targets = supervision.targets(features, config.association.max_variance)
        exercises = [_exercise(r, t, t.kept[r.masks]) for r, t in zip(supervision.rays, targets, strict=True)]
        places, everything = config.position_weight * supervision.gaussians.means, np.zeros(len(features), int)
        codebook = Codebook(features, places, everything, [config.roots.size], self.rng)
        features = train_through(codebook, features, exercises, torch.abs, config.roots, self.generator)
        return features, codebook.clusters()

    def leaves(
        self, features: Features, roots: Int[np.ndarray, "gaussians"], targets: list[Targets]
    ) -> tuple[Features, Int[np.ndarray, "gaussians"], Bool[np.ndarray, "views roots"]]:
        """Each root is drawn alone, and compared by squared error. Also returns the views that show each root."""
        supervision, config = self.supervision, self.config
        shown_in = np.zeros((len(targets), roots.max() + 1), int)
        colours, exercises = as_colours(features), []
        views = list(zip(supervision.sights, targets, shown_in, strict=True))
        for sight, target, counts in track(views, "Tracing"):
            matched = np.tile(target.kept, (len(counts), 1))
            rays = cast_rays(supervision.gaussians, sight, 0, config, self.rng, roots, matched, MIN_ALPHA)
            if rays:
                gaps = rays.means(rays.blend(colours[rays.members])).cpu().numpy() - target.means[rays.masks]
                is_alike = (np.abs(gaps).sum(axis=1) < _MAX_L1) & (np.linalg.norm(gaps, axis=1) < _MAX_L2)
                covers = rays.areas > _MIN_COVER * sight.areas(0)[rays.masks]
                np.add.at(counts, rays.nodes, is_alike & covers)
                exercises.append(_exercise(rays, target, counts[rays.nodes] > 0))

        sizes = np.minimum(config.leaves.size, 1 + shown_in.max(axis=0, initial=1))
        codebook = Codebook(features, features[:, :0], roots, sizes, self.rng)
        # Roots share no Gaussians, so training them all at once equals training each in turn.
        features = train_through(codebook, features, exercises, torch.square, config.leaves, self.generator)
        return features, codebook.clusters(), shown_in > 0


def _exercise(rays: Rays, targets: Targets, is_used: Bool[np.ndarray, "segments"]) -> Exercise:
    """The weights give each node the mean over its pixels."""
    areas = rays.areas * is_used
    weights = areas / np.bincount(rays.nodes, areas).clip(min=1)[rays.nodes]
    return Exercise(rays, rays.sizes.new_tensor(targets.means[rays.masks]), rays.sizes.new_tensor(weights))
