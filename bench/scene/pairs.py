"""Which photographs to match: a bounded number for each, so that posing hundreds of them stays affordable."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, UInt8

from bench.vectors import unit

Descriptors = UInt8[np.ndarray, "features 128"]

_NEXT = 3
_ALIKE = 8
_WORDS = 64
_SAMPLE = 20_000
_ROUNDS = 8


def promising_pairs(count: int, descriptors: Callable[[int], Descriptors]) -> list[tuple[int, int]]:
    """Each of `count` images with the next few, and with those that look most like it, which closes loops."""
    words = _vocabulary(count, descriptors)
    summaries = np.array([_summary(descriptors(index).astype(np.float32), words) for index in range(count)])
    likeness = summaries @ summaries.T
    np.fill_diagonal(likeness, -np.inf)
    alike = np.argsort(-likeness, axis=1, kind="stable")[:, : min(_ALIKE, count - 1)].tolist()
    pairs = ((i, j) for i in range(count) for j in (*range(i + 1, min(i + 1 + _NEXT, count)), *alike[i]))
    return sorted({(min(pair), max(pair)) for pair in pairs})


def _vocabulary(count: int, descriptors: Callable[[int], Descriptors]) -> Float[np.ndarray, "words 128"]:
    """By k-means, so that no vocabulary has to be downloaded."""
    random = np.random.default_rng(0)
    drawn = [random.permutation(descriptors(index))[: -(-_SAMPLE // count)] for index in range(count)]
    sample = np.concatenate(drawn).astype(np.float32)
    words = random.permutation(sample)[:_WORDS] if len(sample) else np.zeros((1, 128), np.float32)
    for _ in range(_ROUNDS):
        residuals, members = _residuals(sample, words)
        words = words + residuals / members.clip(min=1)
    return words


def _summary(features: Float[np.ndarray, "features 128"], words: Float[np.ndarray, "words 128"]) -> np.ndarray:
    """VLAD, normalised word by word (Arandjelović and Zisserman, 2013)."""
    return unit(unit(_residuals(features, words)[0]).ravel())


def _residuals(
    features: Float[np.ndarray, "features 128"], words: Float[np.ndarray, "words 128"]
) -> tuple[Float[np.ndarray, "words 128"], Float[np.ndarray, "words 1"]]:
    """For each word, the summed offsets of the features that are nearest to it, and their number."""
    nearest = (features @ words.T - np.square(words).sum(axis=1) / 2).argmax(axis=1)
    membership = np.eye(len(words), dtype=np.float32)[nearest].T
    members = membership.sum(axis=1, keepdims=True)
    return membership @ features - members * words, members
