"""Each mask's blend weight on each Gaussian, in one sweep from front to back. No ray's weights are ever stored."""

import math

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from bench.methods.common.lifting import stride_for
from bench.priors.masks import Masks
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.compositing import blend
from bench.splat.constants import MIN_ALPHA
from bench.splat.disc_projection import project_discs
from bench.splat.lanes import WIDTH, compiled, inlined, load, store, total
from bench.splat.projection import as_array, project
from bench.splat.splats import Splats, as_splats, meet, splat_at

_SIDE = math.isqrt(WIDTH)  # Rays are traced in square blocks, one to a lane.
_MIN_WEIGHT = 0.01  # Of a ray. Less is light that leaks through a surface.


def lift_masks(gaussians: Gaussians, camera: Camera, masks: Masks, rays: int) -> sparse.csr_array:
    """(masks + 1, gaussians): M W on a grid of rays, in shares of the image. The last row is for the whole image."""
    stride = stride_for(camera, rays)
    y, x = _blocks(camera, stride)
    in_image = (y < camera.height) & (x < camera.width)
    patches = np.zeros(x.shape, np.int64)
    patches[in_image], holds = _patches(masks, y[in_image], x[in_image])
    # A piece is the rays of one patch in one block. Most blocks are of one piece.
    keys, pieces = np.unique(np.arange(x.size).reshape(x.shape) // WIDTH * x.size + patches, return_inverse=True)
    lanes = np.zeros((len(keys), WIDTH), np.float32)
    lanes[pieces, np.arange(WIDTH)] = 1
    firsts = np.searchsorted(keys // x.size, np.arange(x.size // WIDTH + 1))

    splats, bounds, order = _front_to_back(gaussians, camera)
    grid = np.stack([x + 0.5, y + 0.5, in_image]).astype(np.float32)
    sums = sparse.csc_array(
        _sweep(splats, bounds, grid, stride, firsts, lanes, keys % x.size), (holds.shape[1], len(order))
    )
    mass = sparse.csr_array(holds / np.float32(np.count_nonzero(in_image))) @ sums
    return sparse.csr_array((mass.data, order[mass.indices], mass.indptr), (len(holds), len(gaussians)))


def _blocks(camera: Camera, stride: int) -> Int[np.ndarray, "2 down across lanes"]:
    """The row and column of each ray. The last blocks overhang the image."""
    corners = np.mgrid[: camera.height : _SIDE * stride, : camera.width : _SIDE * stride]
    return corners[..., None] + stride * np.mgrid[:_SIDE, :_SIDE].reshape(2, 1, 1, WIDTH)


def _patches(
    masks: Masks, y: Int[np.ndarray, "rays"], x: Int[np.ndarray, "rays"]
) -> tuple[Int[np.ndarray, "rays"], Bool[np.ndarray, "masks+1 patches"]]:
    """Masks overlap, so rays are grouped by the set of masks that hold them."""
    inside = np.vstack([masks.bits[:, y, x // 8] & (128 >> x % 8).astype(np.uint8) > 0, np.ones(len(x), bool)])
    sets = np.ascontiguousarray(np.packbits(inside, axis=0).T)
    _, examples, patches = np.unique(sets.view(f"V{sets.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return patches, inside[:, examples]


def _front_to_back(
    gaussians: Gaussians, camera: Camera
) -> tuple[Splats, Float[np.ndarray, "drawn 6"], Int[np.ndarray, "drawn"]]:
    """The splats in view, an ellipse around each, and their Gaussians."""
    projected = project_discs(gaussians, camera) if gaussians.is_flat else project(gaussians, camera)
    splats, bounds, depths = (as_array(projected[i]) for i in (0, -2, -1))
    drawn = np.flatnonzero(depths > 0).astype(np.int32)
    order = drawn[np.argsort(depths[drawn])]
    return as_splats(splats.take(order, axis=0)), bounds.take(order, axis=0), order


@inlined
def _block_range(centre: float, radius: float, stride: int, count: int) -> tuple[int, int]:
    """The blocks with a ray that near to the centre."""
    first = math.ceil(min(max((centre - radius - 0.5) / stride, 0), count * _SIDE))
    last = math.floor(min(max((centre + radius - 0.5) / stride, -1), count * _SIDE - 1))
    return (first // _SIDE, last // _SIDE + 1) if first <= last else (0, 0)


@compiled
def _sweep(
    splats: Splats,
    bounds: np.ndarray,
    grid: np.ndarray,
    stride: int,
    firsts: np.ndarray,
    lanes: np.ndarray,
    patches: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compressed columns of (patches, splats). `grid` holds each ray's x, y and transmittance, which is used up."""
    _, down, across, _ = grid.shape
    boxes, capacity = np.empty((len(bounds), 4), np.int32), 0
    for i in range(len(bounds)):
        a, b, c = np.float64(bounds[i, 2]), np.float64(bounds[i, 3]), np.float64(bounds[i, 4])
        stretch = 2 * math.log(bounds[i, 5] / MIN_ALPHA) / max(a * c - b * b, 1e-30)
        top, bottom = _block_range(bounds[i, 1], math.sqrt(stretch * a), stride, down)
        left, right = _block_range(bounds[i, 0], math.sqrt(stretch * c), stride, across)
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = top, bottom, left, right
        for row in range(top, bottom):
            capacity += firsts[row * across + right] - firsts[row * across + left]

    sums, rows = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    starts, size = np.zeros(len(boxes) + 1, np.int32), 0
    for i in range(len(boxes)):
        splat = splat_at(splats, i)
        for row in range(boxes[i, 0], boxes[i, 1]):
            for column in range(boxes[i, 2], boxes[i, 3]):
                dx, dy = load(grid, (0, row, column, 0)) - splat.x, load(grid, (1, row, column, 0)) - splat.y
                _, weights, light = blend(splat, meet(splat, dx, dy), load(grid, (2, row, column, 0)))
                store(grid, (2, row, column, 0), light)
                for piece in range(firsts[row * across + column], firsts[row * across + column + 1]):
                    weight = total(weights * load(lanes, (piece, 0)))
                    if size > starts[i] and rows[size - 1] == patches[piece]:
                        sums[size - 1] += weight
                    elif weight > _MIN_WEIGHT:
                        sums[size], rows[size] = weight, patches[piece]
                        size += 1
        starts[i + 1] = size
    return sums[:size], rows[:size], starts
