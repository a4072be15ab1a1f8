"""CPU kernels for float32. They read rows where they lie, so nothing is gathered or scattered through memory.

Both products keep a tile of sums, a few rows of sixteen, in registers. Each sum has one owner and a fixed order of
terms, so results depend neither on the number of threads nor on the number of rows.
"""

from collections.abc import Callable

import numba
import numpy as np
import torch
from jaxtyping import Float32, Int
from llvmlite.binding import get_host_cpu_features
from numba import prange
from numba.cpython.unsafe.tuple import tuple_setitem
from torch import Tensor
from torch.nn.functional import pad

from bench.nets.sparse.pairs import Pairs
from bench.splat.lanes import WIDTH, Lanes, compiled, filled, inlined, load, store, threaded

_MOST_ROWS = 8
_ROWS = _MOST_ROWS if get_host_cpu_features().get("avx512f") else 4
"""With narrower registers, a tile of eight rows would spill and take nearly twice as long."""
_REGION = 1024
"""Consecutive sites whose rows stay in cache while every tap passes over them."""
_CHUNK = 64
"""Pairs whose rows stay in the nearest cache while every tile of a tap's gradient passes over them."""


def apply_taps(
    features: Float32[Tensor, "inputs c_in"], taps: Float32[Tensor, "taps c_in c_out"], pairs: Pairs
) -> Float32[Tensor, "outputs c_out"]:
    panels = _padded(taps, WIDTH).unflatten(2, (-1, WIDTH)).transpose(1, 2)
    sums = features.new_zeros(pairs.outputs, panels.shape[1] * WIDTH)
    _run(_apply_taps, features, panels, pairs.sources, pairs.targets, pairs.bounds, sums)
    return sums[:, : taps.shape[2]].contiguous()


def correlate(
    features: Float32[Tensor, "inputs c_in"], d_outputs: Float32[Tensor, "outputs c_out"], pairs: Pairs
) -> Float32[Tensor, "taps c_in c_out"]:
    left, right = _padded(features, _MOST_ROWS), _padded(d_outputs, WIDTH)
    sums = features.new_zeros(len(pairs.bounds), left.shape[1], right.shape[1])
    _run(_correlate, left, right, pairs.sources, pairs.targets, pairs.bounds, sums)
    return sums[:, : features.shape[1], : d_outputs.shape[1]]


def merge_neighbours(keys: Int[Tensor, "n"], steps: Int[Tensor, "taps"]) -> tuple[Tensor, Tensor, Tensor]:
    """Sources, targets and bounds of the pairs whose keys differ by each step, by one walk along the keys for each."""
    sources, targets, bounds = _merge(*_arrays(*keys.sort(stable=True), steps))
    return torch.from_numpy(sources), torch.from_numpy(targets), torch.from_numpy(bounds)


def _padded(values: Tensor, multiple: int) -> Tensor:
    missing = -values.shape[-1] % multiple
    return pad(values, (0, missing)) if missing else values


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _run(kernel: Callable[..., None], *tensors: Tensor) -> None:
    kernel(*_arrays(*tensors), min(torch.get_num_threads(), numba.get_num_threads()))


@compiled
def _merge(keys: np.ndarray, rows: np.ndarray, steps: np.ndarray) -> tuple:
    # The bound is loose, but pages that are never written cost nothing.
    sources, targets = np.empty((2, len(steps) * len(keys)), np.int64)
    bounds = np.empty((len(steps), -(-len(keys) // _REGION) + 1), np.int64)
    count = 0
    for tap, step in enumerate(steps):
        source = 0
        for target in range(len(keys)):
            if target % _REGION == 0:
                bounds[tap, target // _REGION] = count
            wanted = keys[target] + step
            if step == 0:
                source = target
            while source < len(keys) - 1 and keys[np.uint64(source)] < wanted:
                source += 1
            sources[np.uint64(count)], targets[np.uint64(count)] = rows[np.uint64(source)], rows[target]
            count += keys[np.uint64(source)] == wanted
        bounds[tap, -1] = count
    return sources[:count], targets[:count], bounds


@threaded
def _apply_taps(
    features: np.ndarray,
    panels: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    bounds: np.ndarray,
    sums: np.ndarray,
    workers: int,
) -> None:
    for worker in prange(workers):
        first, last = len(sums) * worker // workers, len(sums) * (worker + 1) // workers
        inputs, outputs = np.zeros(_ROWS, np.uint64), np.zeros(_ROWS, np.uint64)
        for region, tap in np.ndindex(bounds.shape[1] - 1, len(bounds)):
            count = 0
            for pair in range(bounds[tap, region], bounds[tap, region + 1]):
                inputs[count], outputs[count] = sources[pair], targets[pair]
                count += (first <= targets[pair]) & (targets[pair] < last)
                if count == _ROWS:
                    _apply_tap(features, panels, tap, inputs, outputs, count, sums)
                    count = 0
            _apply_tap(features, panels, tap, inputs, outputs, count, sums)


@inlined
def _apply_tap(
    x: np.ndarray, panels: np.ndarray, tap: int, inputs: np.ndarray, outputs: np.ndarray, count: int, sums: np.ndarray
) -> None:
    for panel in range(panels.shape[1]):
        tile = _empty_tile()
        for k in range(np.uint64(x.shape[1])):
            weights = load(panels, (tap, panel, k, 0))
            for row in range(_ROWS):
                tile = _added(tile, row, x[inputs[row], k] * weights)
        for row in range(_ROWS):
            if row < count:
                place = outputs[row], panel * WIDTH
                store(sums, place, load(sums, place) + tile[row])


@threaded
def _correlate(
    features: np.ndarray,
    d_outputs: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    bounds: np.ndarray,
    sums: np.ndarray,
    workers: int,
) -> None:
    for worker in prange(workers):
        for region in range(bounds.shape[1] - 1):
            for tap in range(worker, len(sums), workers):
                for start in range(bounds[tap, region], bounds[tap, region + 1], _CHUNK):
                    stop = min(start + _CHUNK, bounds[tap, region + 1])
                    _correlate_chunk(features, d_outputs, sources[start:stop], targets[start:stop], sums[tap])


@inlined
def _correlate_chunk(x: np.ndarray, y: np.ndarray, sources: np.ndarray, targets: np.ndarray, sums: np.ndarray) -> None:
    for i in range(0, x.shape[1], _ROWS):
        for j in range(0, y.shape[1], WIDTH):
            tile = _empty_tile()
            for pair in range(len(sources)):
                source, gradients = np.uint64(sources[pair]), load(y, (targets[pair], j))
                for row in range(_ROWS):
                    tile = _added(tile, row, x[source, np.uint64(i + row)] * gradients)
            for row in range(_ROWS):
                store(sums, (i + row, j), load(sums, (i + row, j)) + tile[row])


@inlined
def _empty_tile() -> tuple:
    zero = filled(0)
    return (zero, zero, zero, zero, zero, zero, zero, zero)[:_ROWS]


@inlined
def _added(tile: tuple, row: int, term: Lanes) -> tuple:
    return tuple_setitem(tile, row, tile[row] + term)
