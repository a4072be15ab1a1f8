"""All masks of all views, lifted to the Gaussians. Each view is traced once, and nothing later looks at a pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from bench.methods.method import Scene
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
    is_whole: Bool[np.ndarray, "masks"]
    is_embedded: Bool[np.ndarray, "masks"]
    embeddings: Float[np.ndarray, "embedded d"]

    @cached_property
    def areas(self) -> Float[np.ndarray, "masks"]:
        return self.mass.sum(axis=1)

    @cached_property
    def peaks(self) -> Float[np.ndarray, "gaussians"]:
        """Each Gaussian's weight in the view that shows it best."""
        peaks = np.zeros(self.seen.shape[1], np.float32)
        np.maximum.at(peaks, self.seen.indices, self.seen.data)
        return peaks


def gather_evidence(scene: Scene, rays: int) -> Evidence:
    mass, seen, is_whole = [], [], []
    for view in track(scene.views, "Lifting masks"):
        masks, camera = view.masks()
        lifted = lift_masks(scene.gaussians, camera, masks, rays)
        mass.append(lifted[:-1])
        seen.append(lifted[-1:])
        is_whole.append(_is_whole(masks))
    views = np.repeat(np.arange(len(is_whole)), [len(own) for own in is_whole])
    embeddings = [view.embeddings() for view in scene.views]
    return Evidence(
        mass=sparse.vstack(mass),
        seen=sparse.vstack(seen),
        views=views,
        is_whole=np.concatenate(is_whole),
        is_embedded=np.array([own is not None for own in embeddings])[views],
        embeddings=np.concatenate([own for own in embeddings if own is not None]),
    )


def _is_whole(masks: Masks) -> Bool[np.ndarray, "masks"]:
    is_whole = np.zeros(len(masks) + 1, bool)
    is_whole[masks.labels[0, ::2, ::2]] = True
    return is_whole[:-1]
