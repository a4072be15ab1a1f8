"""The language of a view's pixels, compared with texts without an image of embeddings ever being made."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from bench.methods.answers import checked_language
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.splat.tracing import Tracer

Language = tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "rows d"]]
"""Each Gaussian's row (or -1), and the table of embeddings."""

_BAND = 16_384  # pixels


class PixelLanguage:
    """A pixel's embedding is its blend of the table's rows, made unit. Only the few weights of that blend are kept."""

    def __init__(self, weights: sparse.csr_array, table: Float[np.ndarray, "rows d"]) -> None:
        self._weights, self._table = weights, table
        self._lengths = np.concatenate(
            [np.linalg.norm(weights[band] @ table, axis=1) for band in _bands(weights.shape[0])]
        )

    def cosines(self, text: Float[np.ndarray, "d"]) -> Float[np.ndarray, "pixels"]:
        """With a unit embedding. It is 0 where nothing with language is drawn."""
        return self._weights @ (self._table @ text) / np.maximum(self._lengths, 1e-12)


def pixel_languages(gaussians: Gaussians, camera: Camera, levels: Sequence[Language]) -> list[PixelLanguage]:
    """The view is traced once for all levels."""
    levels = [checked_language(level, len(gaussians)) for level in levels]
    memberships = [_membership(*level) for level in levels]
    bands: list[list[sparse.csr_array]] = [[] for _ in levels]
    for weights in weight_bands(gaussians, camera):
        for parts, membership in zip(bands, memberships, strict=True):
            parts.append(weights @ membership)
    return [PixelLanguage(sparse.vstack(parts, "csr"), table) for parts, (_, table) in zip(bands, levels, strict=True)]


def weight_bands(gaussians: Gaussians, camera: Camera) -> Iterator[Float[sparse.csr_array, "pixels gaussians"]]:
    """The blend weights of every pixel, a few rows of the image at a time."""
    tracer, pixels = Tracer(gaussians, camera), np.arange(camera.width * camera.height)
    for band in _bands(len(pixels)):
        traced = tracer.weights(pixels[band])
        met = traced.gaussians.numpy()[traced.columns.numpy()]
        yield sparse.csr_array((traced.values.numpy(), met, traced.starts.numpy()), (len(traced), len(gaussians)))


def _membership(rows: Int[np.ndarray, "gaussians"], table: Float[np.ndarray, "rows d"]) -> sparse.csr_array:
    named = np.flatnonzero(rows >= 0)
    return sparse.csr_array((np.ones(len(named), np.float32), (named, rows[named])), (len(rows), len(table)))


def _bands(pixels: int) -> Iterator[slice]:
    return (slice(start, start + _BAND) for start in range(0, pixels, _BAND))
