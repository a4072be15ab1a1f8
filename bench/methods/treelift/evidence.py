"""All masks of all views, lifted to the Gaussians. Each view is traced once, and nothing later looks at a pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.methods.method import Scene
from bench.methods.treelift.config import TreeLiftConfig
from bench.methods.treelift.sweep import lift_masks
from bench.priors.masks import Masks
from bench.progress import track


@dataclass(frozen=True, eq=False)
class Evidence:
    """Masks are numbered view after view. Blend weight is in shares of the image."""

    mass: sparse.csr_array
    """(masks, gaussians): the blend weight inside each mask."""
    seen: sparse.csr_array
    """(views, gaussians): the blend weight anywhere in each view."""
    views: Int[np.ndarray, "masks"]
    levels: Int[np.ndarray, "masks"]
    embeddings: Float[np.ndarray, "masks d"]
    """Zero in the views that were not embedded."""

    @cached_property
    def areas(self) -> Float[np.ndarray, "masks"]:
        return self.mass.sum(axis=1)

    @cached_property
    def peaks(self) -> Float[np.ndarray, "gaussians"]:
        """Each Gaussian's weight in the view that shows it best."""
        peaks = np.zeros(self.seen.shape[1], np.float32)
        np.maximum.at(peaks, self.seen.indices, self.seen.data)
        return peaks


def gather_evidence(scene: Scene, config: TreeLiftConfig, dimensions: int) -> Evidence:
    mass, seen, levels, embeddings = [], [], [], []
    for view in track(scene.views, "Lifting masks"):
        (masks, camera), embedded = view.masks(), view.embeddings()
        lifted = lift_masks(scene.gaussians, camera, masks, config.rays)
        mass.append(lifted[:-1])
        seen.append(lifted[-1:])
        levels.append(_levels(masks))
        embeddings.append(np.zeros((len(masks), dimensions), np.float32) if embedded is None else embedded)
    views = np.repeat(np.arange(len(levels)), [len(own) for own in levels])
    return Evidence(sparse.vstack(mass), sparse.vstack(seen), views, np.concatenate(levels), np.concatenate(embeddings))


def _levels(masks: Masks) -> Int[np.ndarray, "masks"]:
    levels = np.zeros(len(masks) + 1, np.int8)
    for level in (2, 1, 0):
        levels[masks.labels[level, ::2, ::2]] = level
    return levels[:-1]
