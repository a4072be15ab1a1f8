"""From Gaussians to anchors, from anchors to too many segments, and from those up to instances."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from bench.methods.instancegaussian.config import MergeConfig
from bench.vectors import in_chunks, unit

_SAMPLED_ANCHORS = 200_000


def anchor_owners(positions: Float[np.ndarray, "n 3"], children: int, rng: np.random.Generator) -> Int[np.ndarray, "n"]:
    """One Gaussian in `children` is an anchor, and each belongs to the nearest."""
    anchors = rng.choice(len(positions), -(-len(positions) // children), replace=False)
    return _renumbered(KDTree(positions[anchors]).query(positions)[1])


def over_segment(
    features: Float[np.ndarray, "anchors d"],
    phases: Float[np.ndarray, "anchors 3"],
    count: int,
    rng: np.random.Generator,
) -> Int[np.ndarray, "anchors"]:
    """Each anchor joins the nearest of `count` farthest points, in feature and the sines and cosines of `phases`."""
    parts = features, np.hstack([np.sin(phases), np.cos(phases)])
    points = np.hstack([unit(part) for part in parts], dtype=np.float32)
    sample = points[rng.permutation(len(points))[:_SAMPLED_ANCHORS]]
    # All points have one length, so the nearest seed is that of the greatest product.
    seeds, nearness = [0], sample @ sample[0]
    for _ in range(min(count, len(sample)) - 1):
        seeds.append(int(nearness.argmin()))
        nearness = np.maximum(nearness, sample @ sample[seeds[-1]])
    return _renumbered(in_chunks(lambda chunk: (chunk @ sample[seeds].T).argmax(axis=1), points))


def merge(
    segments: Int[np.ndarray, "anchors"],
    positions: Float[np.ndarray, "anchors 3"],
    colours: Float[np.ndarray, "segments d"],
    config: MergeConfig,
) -> Int[np.ndarray, "segments"]:
    """Each segment's instance: the connected components of those that touch and have like codes."""
    spacing = np.median(KDTree(positions).query(positions, k=[min(2, len(positions))])[0])
    side = max(config.voxel, config.spacings * spacing)
    voxels, homes = np.unique(np.floor(positions / side), axis=0, return_inverse=True)
    tree = KDTree(voxels)
    faces = tree.query_pairs(1, output_type="ndarray").T
    touching = sparse.coo_array((np.ones(faces.shape[1]), tuple(faces)), (len(voxels),) * 2)
    adjacent = touching + sparse.eye_array(len(voxels))
    occupied = sparse.csr_array((np.ones(len(segments)), (segments, homes)))
    first, second = (occupied @ adjacent @ occupied.T).nonzero()

    is_large = np.bincount(segments) >= config.min_anchors
    are_alike = np.linalg.norm(colours[first] - colours[second], axis=1) < config.reach
    links = are_alike & is_large[first] & is_large[second]
    graph = sparse.coo_array((np.ones(links.sum()), (first[links], second[links])), (len(colours),) * 2)
    return connected_components(graph, directed=False)[1]


def _renumbered(labels: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
    return np.unique(labels, return_inverse=True)[1]
