"""Cosines between texts and the language of every pixel, without an image of embeddings ever being made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from numba import prange

from bench.config import Scale
from bench.methods.answers import checked, checked_language
from bench.protocols.pixels import weight_bands
from bench.protocols.subject import Subject
from bench.scene.camera import Camera
from bench.splat.lanes import inlined, threaded

Cosines = Float[np.ndarray, "texts pixels"]

_BLOCK = 256  # pixels that share their working memory


class Decoded:
    """For a model that `DecodesPixels`: blend its codes, then let it decode each pixel."""

    def __init__(self, subject: Subject, scales: Sequence[Scale]) -> None:
        self._subject = subject
        self._levels = [checked(subject.model.codes(scale), "Codes", "f", subject.size, None) for scale in scales]

    def cosines(self, camera: Camera, texts: Float[np.ndarray, "texts d"]) -> list[Cosines]:
        images = (self._subject.blended(codes, camera).reshape(codes.shape[1], -1).T for codes in self._levels)
        answers = (self._subject.model.cosines(image, texts) for image in images)
        pixels = camera.width * camera.height
        return [checked(answer, "Cosines", "f", pixels, len(texts)).T.copy() for answer in answers]


class Blended:
    """For a model that `EmbedsGaussians`: a pixel's embedding is its blend of the table's rows, made unit."""

    def __init__(self, subject: Subject, scales: Sequence[Scale]) -> None:
        self._gaussians = subject.gaussians
        levels = (checked_language(subject.model.language(scale), subject.size) for scale in scales)
        self._levels = [(rows.astype(np.int32), table, _narrowed(table)) for rows, table in levels]

    def cosines(self, camera: Camera, texts: Float[np.ndarray, "texts d"]) -> list[Cosines]:
        """The view is traced once for all levels. A cosine is 0 where nothing with language is drawn."""
        levels = [(rows, narrow, (table @ texts.T).astype(np.float32)) for rows, table, narrow in self._levels]
        results, first = np.empty((len(levels), len(texts), camera.width * camera.height), np.float32), 0
        for band in weight_bands(self._gaussians, camera):
            for level, result in zip(levels, results, strict=True):
                _compare((band.indptr, band.indices, band.data), level, result, first)
            first += band.shape[0]
        return list(results)


def _narrowed(table: Float[np.ndarray, "rows d"]) -> Float[np.ndarray, "rows narrow"]:
    """Turned so that it needs no more columns than rows, which leaves the length of every blend as it was."""
    turned = np.linalg.qr(table.T.astype(float)).R.T if len(table) < table.shape[1] else table
    return np.ascontiguousarray(turned, np.float32)


@threaded
def _compare(weights: Any, level: Any, cosines: Cosines, first: int) -> None:
    pixels = len(weights[0]) - 1
    for block in prange(-(-pixels // _BLOCK)):
        _compare_block(weights, level, cosines, first, block * _BLOCK, min(pixels, (block + 1) * _BLOCK))


@inlined
def _compare_block(weights: Any, level: Any, cosines: Cosines, first: int, start: int, stop: int) -> None:
    (starts, gaussians, values), (rows, table, products) = weights, level
    shares, met = np.zeros(len(table), np.float32), np.empty(len(table), np.uint32)
    blend, sums = np.zeros(table.shape[1], np.float32), np.zeros(len(cosines), np.float32)
    for pixel in range(start, stop):
        # A pixel's many Gaussians have few rows between them, so weights are added up by row first.
        count = 0
        for entry in range(np.uint64(starts[pixel]), np.uint64(starts[pixel + 1])):
            row = rows[np.uint64(gaussians[entry])]
            if row >= 0:
                if shares[np.uint64(row)] == 0:
                    met[count], count = row, count + 1
                shares[np.uint64(row)] += values[entry]
        for index in range(count):
            own = met[index]
            share, shares[own] = shares[own], 0
            for column in range(len(blend)):
                blend[column] += share * table[own, column]
            for text in range(len(sums)):
                sums[text] += share * products[own, text]
        square = np.float32(1e-24)
        for column in range(len(blend)):
            square += blend[column] * blend[column]
            blend[column] = 0
        for text in range(len(sums)):
            cosines[text, first + pixel], sums[text] = sums[text] / np.sqrt(square), 0
