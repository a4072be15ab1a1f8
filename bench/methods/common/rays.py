"""The rays through which one view teaches features, grouped by the masks that they fall in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from bench.methods.common.config import RayConfig
from bench.methods.common.sight import Sight
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.lanes import compiled
from bench.splat.render import render
from bench.splat.tracing import tracer_for
from bench.splat.weights import BlendWeights

Blend = Callable[[Float[Tensor, "members d"]], Float[Tensor, "rays d"]]


@dataclass(frozen=True, eq=False)
class Rays:
    """A segment is the part of one mask that lies in one node's region."""

    members: Int[Tensor, "members"]
    """The Gaussians that take part."""
    blend: Blend
    """From their features to the rays', over zero and not divided by alpha."""
    segments: Int[Tensor, "rays"]
    sizes: Float[Tensor, "segments"]
    """Rays in each segment."""
    areas: Int[np.ndarray, "segments"]
    """Pixels in each segment, of which its rays are a sample."""
    nodes: Int[np.ndarray, "segments"]
    masks: Int[np.ndarray, "segments"]
    """Numbered as the nodes of the view's tree."""
    weights: BlendWeights | None = None
    """What `blend` multiplies by, unless it rasterises."""

    def means(self, values: Float[Tensor, "rays d"]) -> Float[Tensor, "segments d"]:
        sums = values.new_zeros(len(self.sizes), values.shape[1]).index_add(0, self.segments, values)
        return sums / self.sizes[:, None]

    def influence(self) -> Float[Tensor, "members"]:
        """Each Gaussian's blend weight, counted so that a small mask weighs as much as a large one."""
        return self.spread((1 / self.sizes)[self.segments])

    def spread(self, values: Float[Tensor, "rays"]) -> Float[Tensor, "members"]:
        """Each Gaussian's blend weights, times their rays' `values`, summed."""
        probe = self.sizes.new_zeros(len(self.members), 1, requires_grad=True)
        return torch.autograd.grad(self.blend(probe), probe, values[:, None])[0][:, 0]


def cast_rays(
    gaussians: Gaussians,
    sight: Sight,
    level: int,
    config: RayConfig,
    rng: np.random.Generator,
    nodes: Int[np.ndarray, "gaussians"] | None = None,
    matched: Bool[np.ndarray, "nodes masks"] | None = None,
    min_alpha: float | None = 0.5,
) -> Rays | None:
    """Rays into the masks `matched` with each node, where the node drawn alone is more opaque than `min_alpha`.

    With no `min_alpha`, they go where the node shows in the full scene, which the sight knows already.
    By default one node holds every Gaussian and is matched with every mask. None if there is no such pixel.
    """
    nodes = np.zeros(len(gaussians), np.int32) if nodes is None else nodes
    matched = np.tile(sight.areas(level) > 0, (nodes.max() + 1, 1)) if matched is None else matched
    layer_of = np.where(matched.sum(axis=1) > 0, np.arange(len(matched), dtype=np.int32), -1)[nodes]
    tracer = sight.tracer.layered(layer_of) if sight.tracer else tracer_for(gaussians, sight.camera, layer_of)
    if min_alpha is None:
        layers, pixels = sight.visible_nodes(layer_of), np.arange(len(sight.shown), dtype=np.int32)
    else:
        layers, pixels = tracer.silhouettes(min_alpha)
    numbers = np.where(matched, matched.cumsum(dtype=np.int32).reshape(matched.shape) - 1, -1)
    segments, areas = _segments(layers, pixels, sight.masks(level), numbers, matched.sum())
    is_literal = config.form == "literal"
    drawn = sample_by_segment(segments, areas, 0 if is_literal else config.rays, rng)
    if not len(drawn):
        return None

    drawn = drawn[np.argsort(layers[drawn], kind="stable")]
    layers, pixels, weights = layers[drawn], pixels[drawn], None
    present, segments, sizes = np.unique(segments[drawn], return_inverse=True, return_counts=True)
    if is_literal:
        members, blend = _rasterising(gaussians, nodes, sight.camera, layers, pixels)
    else:
        weights = tracer.weights(pixels, layers, config.min_weight)
        members, blend = weights.gaussians, weights.__matmul__
    owners, masks = np.argwhere(matched)[present].T
    on_device = torch.from_numpy(segments).to(members.device), torch.from_numpy(sizes).to(members.device).float()
    return Rays(members, blend, on_device[0], on_device[1], areas[present], owners, masks, weights)


def sample_by_segment(
    segments: Int[np.ndarray, "n"], areas: Int[np.ndarray, "segments"], budget: int, rng: np.random.Generator
) -> Int[np.ndarray, "rays"]:
    """About `budget` indices, shared among segments by the root of their area so that small ones are not missed.

    Segment -1 is never drawn, and a budget of 0 draws all the rest.
    """
    if not budget or areas.sum() <= budget:
        return np.flatnonzero(segments >= 0)
    shares = np.sqrt(areas) / np.sqrt(areas).sum()
    quotas = np.minimum(areas, np.ceil(budget * shares).clip(min=2)).astype(int)
    return _draw(segments, areas, quotas, rng.random(quotas.sum()))


@compiled
def _segments(layers: np.ndarray, pixels: np.ndarray, masks: np.ndarray, numbers: np.ndarray, count: int) -> tuple:
    """The segment of each (layer, pixel), or -1; and each segment's area."""
    segments, areas = np.full(len(pixels), -1, np.int32), np.zeros(count + 1, np.int64)
    for index, pixel in enumerate(pixels):
        if masks[pixel] >= 0 and layers[index] >= 0:
            segments[index] = numbers[layers[index], masks[pixel]]
            areas[segments[index]] += 1
    return segments, areas[:count]


@compiled
def _draw(segments: np.ndarray, areas: np.ndarray, quotas: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Floyd's algorithm picks ranks within each segment, without replacement; one pass then finds them."""
    cursors, is_picked, used = areas.cumsum() - areas, np.zeros(areas.sum(), np.bool_), 0
    for segment, first in enumerate(cursors):
        for last in range(areas[segment] - quotas[segment], areas[segment]):
            rank = int(uniforms[used] * (last + 1))
            is_picked[first + (last if is_picked[first + rank] else rank)] = True
            used += 1
    drawn, size = np.empty(used + 1, np.int64), 0
    for index, segment in enumerate(segments):
        if segment >= 0:
            drawn[size] = index
            size += is_picked[cursors[segment]]
            cursors[segment] += 1
    return drawn[:size]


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
