"""What each view knows before any learning, and how nodes of Gaussians meet its masks."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from bench.priors.object_tree import ObjectTree, TreeConfig, build_object_tree
from bench.priors.source import SegmentedView
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.cuda_tracing import CudaTracer
from bench.splat.lanes import compiled
from bench.splat.tracing import Tracer, tracer_for


@dataclass(frozen=True, eq=False)
class Sight:
    camera: Camera
    tree: ObjectTree
    shown: Int[np.ndarray, "pixels"]
    """The Gaussian of greatest weight in each pixel, or -1."""
    embeddings: Float[np.ndarray, "tree_nodes d"] | None
    tracer: Tracer | CudaTracer | None = None
    """The one that found `shown`, if it was kept. It holds about 60 bytes for each Gaussian."""

    @staticmethod
    def of(view: SegmentedView, gaussians: Gaussians, config: TreeConfig, keep_tracer: bool = False) -> Sight:
        (masks, camera), embeddings = view.masks(), view.embeddings()
        tree = build_object_tree(masks.labels, config)
        tracer, embeddings = tracer_for(gaussians, camera), None if embeddings is None else embeddings[tree.masks]
        return Sight(camera, tree, tracer.heaviest().ravel(), embeddings, tracer if keep_tracer else None)

    def masks(self, level: int) -> Int[np.ndarray, "pixels"]:
        return self.tree.runs[level].repeat(self.tree.lengths)

    def areas(self, level: int) -> Int[np.ndarray, "masks"]:
        return np.bincount(self.tree.runs[level] + 1, self.tree.lengths, len(self.tree) + 1)[1:].astype(int)

    def visible_nodes(self, nodes: Int[np.ndarray, "gaussians"]) -> Int[np.ndarray, "pixels"]:
        """The node that each pixel shows in the full scene, or -1."""
        return np.append(nodes, nodes.dtype.type(-1)).take(self.shown)

    def overlaps(
        self, level: int, nodes: Int[np.ndarray, "n"], pixels: Int[np.ndarray, "n"] | slice, node_count: int
    ) -> Int[np.ndarray, "nodes masks"]:
        """How many of these (node, pixel) pairs fall in each mask."""
        masks = self.masks(level)[pixels]
        return _count_pairs(np.ones(len(masks), np.int32), masks, nodes, None, node_count, len(self.tree))

    def visible_overlaps(
        self, level: int, nodes: Int[np.ndarray, "gaussians"], node_count: int
    ) -> Int[np.ndarray, "nodes masks"]:
        """The `overlaps` of the `visible_nodes` at every pixel, without an image of either."""
        return _count_pairs(self.tree.lengths, self.tree.runs[level], self.shown, nodes, node_count, len(self.tree))


@compiled
def _count_pairs(
    lengths: np.ndarray, masks: np.ndarray, items: np.ndarray, nodes: np.ndarray | None, node_count: int, count: int
) -> np.ndarray:
    """`masks` cover runs of `items`, which are nodes, or Gaussians if their `nodes` are given. -1 is none."""
    overlaps, start = np.zeros((node_count, count), np.int32), 0
    for run, mask in enumerate(masks):
        for item in items[start : start + lengths[run] * (mask >= 0)]:
            if item >= 0:
                node = item if nodes is None else nodes[item]
                if node >= 0:
                    overlaps[node, mask] += 1
        start += lengths[run]
    return overlaps
