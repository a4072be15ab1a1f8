"""What each view knows before any learning, and how nodes of Gaussians meet its masks."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array

from bench.priors.object_tree import ObjectTree, TreeConfig, build_object_tree
from bench.priors.source import SegmentedView
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.tracing import tracer_for


@dataclass(frozen=True, eq=False)
class Sight:
    camera: Camera
    tree: ObjectTree
    shown: Int[np.ndarray, "pixels"]
    """The Gaussian of greatest weight in each pixel, or -1."""
    embeddings: Float[np.ndarray, "tree_nodes d"] | None

    @staticmethod
    def of(view: SegmentedView, gaussians: Gaussians, config: TreeConfig) -> "Sight":
        (masks, camera), embeddings = view.masks(), view.embeddings()
        tree = build_object_tree(masks.labels, config)
        shown = tracer_for(gaussians, camera).heaviest().ravel()
        return Sight(camera, tree, shown, None if embeddings is None else embeddings[tree.masks])

    def masks(self, level: int) -> Int[np.ndarray, "pixels"]:
        return self.tree.labels[level].ravel()

    def areas(self, level: int) -> Int[np.ndarray, "masks"]:
        return np.bincount(self.masks(level) + 1, minlength=len(self.tree) + 1)[1:]

    def visible_nodes(self, nodes: Int[np.ndarray, "gaussians"]) -> Int[np.ndarray, "pixels"]:
        """The node that each pixel shows in the full scene, or -1."""
        return np.append(nodes, -1)[self.shown]

    def overlaps(
        self, level: int, nodes: Int[np.ndarray, "n"], pixels: Int[np.ndarray, "n"] | slice, node_count: int
    ) -> Int[np.ndarray, "nodes masks"]:
        """How many of these (node, pixel) pairs fall in each mask."""
        pairs = (nodes + 1, self.masks(level)[pixels] + 1)
        shape = (node_count + 1, len(self.tree) + 1)
        return coo_array((np.ones(len(nodes), np.int32), pairs), shape).toarray()[1:, 1:]
