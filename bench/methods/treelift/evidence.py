"""All masks of all views, lifted to the Gaussians. Each view is traced once, and nothing later looks at a pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.methods.common.lifting import mask_masses, stride_for, strided_pixels
from bench.methods.method import Scene
from bench.methods.treelift.config import TreeLiftConfig
from bench.priors.masks import Masks
from bench.progress import track
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians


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
        lifted = _lift(scene.gaussians, camera, masks, config)
        mass.append(lifted[:-1])
        seen.append(lifted[-1:])
        levels.append(_levels(masks))
        embeddings.append(np.zeros((len(masks), dimensions), np.float32) if embedded is None else embedded)
    views = np.repeat(np.arange(len(levels)), [len(own) for own in levels])
    return Evidence(sparse.vstack(mass), sparse.vstack(seen), views, np.concatenate(levels), np.concatenate(embeddings))


def _lift(gaussians: Gaussians, camera: Camera, masks: Masks, config: TreeLiftConfig) -> sparse.csr_array:
    """A row for each mask, then one for the whole image. Masks overlap, so rays are summed by their set of masks."""
    stride = stride_for(camera, config.rays)
    y, x = np.divmod(strided_pixels(camera, stride), camera.width)
    inside = np.vstack([masks.bits[:, y, x // 8] & (128 >> x % 8).astype(np.uint8) > 0, np.ones(len(x), bool)])
    sets = np.ascontiguousarray(np.packbits(inside, axis=0).T)
    _, examples, patches = np.unique(sets.view(f"V{sets.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    labels = np.zeros((1, camera.height, camera.width), np.int32)
    labels[0, y, x] = patches
    masses = mask_masses(gaussians, camera, labels, len(examples), stride, config.min_weight).levels[0]
    return sparse.csr_array(inside[:, examples] / np.float32(camera.width * camera.height)) @ masses


def _levels(masks: Masks) -> Int[np.ndarray, "masks"]:
    levels = np.zeros(len(masks) + 1, np.int8)
    for level in (2, 1, 0):
        levels[masks.labels[level]] = level
    return levels[:-1]
