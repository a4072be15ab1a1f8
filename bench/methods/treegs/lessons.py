"""A lesson is what one view teaches in one stage: rays, the masks that they fall in, and which masks repel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from bench.methods.treegs.config import TrainingConfig, TreeGaussianConfig
from bench.methods.treegs.csd import Mode
from bench.methods.treegs.sight import Sight
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.render import render
from bench.splat.tracing import Tracer

_REGION_ALPHA = 0.5  # A node's region B is where, drawn alone, it is at least this opaque.

Blend = Callable[[Float[Tensor, "members d"]], Float[Tensor, "rays d"]]


@dataclass(frozen=True, eq=False)
class Lesson:
    """A segment is the part of one mask that lies in one node's region."""

    members: Int[Tensor, "members"]
    """The Gaussians that take part."""
    blend: Blend
    """Equation 2, from their features to the rays'."""
    segments: Int[Tensor, "rays"]
    sizes: Float[Tensor, "segments"]
    """Rays in each segment."""
    pull_weights: Float[Tensor, "segments"]
    pairs: Int[Tensor, "2 pairs"]
    push_weights: Float[Tensor, "pairs"]

    def loss(self, features: Float[Tensor, "members d"], push_offset: float) -> Float[Tensor, ""]:
        """Equations 3 and 4, or 5 and 6, summed over the nodes."""
        rendered = self.blend(features)
        sums = rendered.new_zeros(len(self.sizes), rendered.shape[1]).index_add(0, self.segments, rendered)
        prototypes = sums / self.sizes[:, None]
        # Deviations from a mean sum to zero, so nothing is lost by holding the prototypes still.
        deviations = rendered - prototypes.detach().index_select(0, self.segments)
        pull = self.pull_weights.index_select(0, self.segments) @ deviations.square().sum(dim=1)
        gaps = prototypes.index_select(0, self.pairs[0]) - prototypes.index_select(0, self.pairs[1])
        return pull + self.push_weights @ (gaps.square().sum(dim=1) + push_offset).reciprocal()

    def influence(self) -> Float[Tensor, "members"]:
        """Each Gaussian's blend weight, counted so that a small mask weighs as much as a large one."""
        probe = self.sizes.new_zeros(len(self.members), 1, requires_grad=True)
        return torch.autograd.grad(self.blend(probe), probe, (1 / self.sizes)[self.segments, None])[0][:, 0]


@dataclass(frozen=True, eq=False)
class Stage:
    """One round of learning. The global stage is the one in which a single node holds every Gaussian."""

    gaussians: Gaussians
    nodes: Int[np.ndarray, "gaussians"]
    level: int
    training: TrainingConfig
    config: TreeGaussianConfig
    device: torch.device

    def lesson(
        self,
        sight: Sight,
        matched: Bool[np.ndarray, "nodes masks"],
        modes: Int[np.ndarray, "nodes"],
        rng: np.random.Generator,
    ) -> Lesson | None:
        """None if the view shows none of the `matched` masks in their nodes' regions."""
        layers = np.where(matched.sum(axis=1)[self.nodes] > 0, self.nodes, -1)
        tracer = Tracer(self.gaussians, sight.camera, layers)
        nodes, pixels = tracer.silhouettes(_REGION_ALPHA)
        numbers = np.where(matched, matched.cumsum().reshape(matched.shape) - 1, -1)
        segments = np.pad(numbers, ((0, 0), (0, 1)), constant_values=-1)[nodes, sight.masks(self.level)[pixels]]
        areas = np.bincount(segments + 1, minlength=matched.sum() + 1)[1:]
        is_literal = self.config.form == "literal"
        rays = _sampled(segments, areas, 0 if is_literal else self.config.rays, rng)
        if not len(rays):
            return None

        nodes, pixels = nodes[rays], pixels[rays]
        present, segments, sizes = np.unique(segments[rays], return_inverse=True, return_counts=True)
        if is_literal:
            members, blend = _rasterising(self.gaussians.to(self.device), self.nodes, sight.camera, nodes, pixels)
        else:
            weights = tracer.weights(pixels, nodes, self.config.min_weight).to(self.device)
            members, blend = weights.gaussians, weights.__matmul__
        owners = np.nonzero(matched)[0][present]
        pull, pairs, push = self._weights(owners, modes[owners], areas[present], sizes)
        arrays = (segments, sizes.astype(np.float32), pull.astype(np.float32), pairs, push.astype(np.float32))
        return Lesson(members, blend, *(torch.from_numpy(array).to(self.device) for array in arrays))

    def _weights(
        self, owners: np.ndarray, modes: np.ndarray, areas: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each segment its pull weight; then the pairs of segments that push, and their weights."""
        siblings = np.bincount(owners)[owners]
        # n of a segment's A pixels, drawn without replacement, estimate its sum of squares with this factor.
        pull = (areas - 1) / np.maximum(sizes - 1, 1) * (modes != Mode.UNDER) * self.training.pull
        if self.training.pull_reduction == "mean":
            pull /= areas * siblings
        pushes = (modes != Mode.OVER) & self.training.push
        pairs = np.array(np.nonzero(np.triu(owners[:, None] == owners, 1) & pushes))
        return pull, pairs, 2 / (siblings * (siblings - 1))[pairs[0]]


def _sampled(segments: np.ndarray, areas: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """About `budget` indices, shared among segments by the root of their area so that small ones are not missed."""
    if not budget or areas.sum() <= budget:
        return np.flatnonzero(segments >= 0)
    shares = np.sqrt(areas) / np.sqrt(areas).sum()
    quotas = np.minimum(areas, np.ceil(budget * shares).clip(min=2)).astype(int)
    order = np.argsort(segments.astype(np.min_scalar_type(-len(areas) - 1)), kind="stable")
    starts = len(segments) - areas.sum() + areas.cumsum() - areas
    picks = [start + rng.choice(a, q, replace=False) for start, a, q in zip(starts, areas, quotas, strict=True)]
    return np.sort(order[np.concatenate(picks)])


def _rasterising(
    gaussians: Gaussians, nodes: np.ndarray, camera: Camera, ray_nodes: np.ndarray, ray_pixels: np.ndarray
) -> tuple[Tensor, Blend]:
    """The literal form, which rasterises each node anew whenever it blends. Rays come sorted by node."""
    device = gaussians.means.device
    drawn = np.unique(ray_nodes)
    members = [torch.from_numpy(np.flatnonzero(nodes == node)).to(device) for node in drawn]
    pixels = [torch.from_numpy(ray_pixels[ray_nodes == node]).to(device) for node in drawn]

    def blend(features: Tensor) -> Tensor:
        parts = zip(members, features.split([len(own) for own in members]), pixels, strict=True)
        return torch.cat([render(gaussians[own], camera, f).image.flatten(1)[:, at].T for own, f, at in parts])

    return torch.cat(members), blend
