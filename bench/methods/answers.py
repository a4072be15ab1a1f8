"""Checks of what a model answers. NumPy would take many a wrong answer without a word, and give a wrong score."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.metrics.instances import PredictedInstance

if TYPE_CHECKING:
    from scipy import sparse

_KINDS = {"b": "booleans", "iu": "integers", "f": "finite floats"}


class AnswerError(Exception):
    """A model broke the contract in `bench.methods.method`."""


def checked(answer: Any, what: str, kinds: str, *shape: int | None) -> np.ndarray:
    """`kinds` are NumPy's codes, and None in `shape` is any length."""
    if not isinstance(answer, np.ndarray):
        raise AnswerError(f"{what} must be a NumPy array, not {type(answer).__name__}.")
    fits = answer.ndim == len(shape) and all(n in (None, found) for n, found in zip(shape, answer.shape, strict=True))
    if not fits or answer.dtype.kind not in kinds or not np.isfinite(answer).all():
        expected = str(shape).replace("None", "any")
        raise AnswerError(f"{what} must be {_KINDS[kinds]} of shape {expected}, not {answer.dtype} of {answer.shape}.")
    return answer


def checked_indices(answer: Any, what: str, count: int, *shape: int | None, least: int = -1) -> np.ndarray:
    indices = checked(answer, what, "iu", *shape)
    if len(wrong := indices[(indices < least) | (indices >= count)]):
        raise AnswerError(f"{what} must lie from {least} to {count - 1}, and one is {wrong[0]}.")
    return indices


def checked_language(answer: Any, gaussians: int) -> tuple[np.ndarray, np.ndarray]:
    rows, table = answer
    checked(table, "The table of embeddings", "f", None, None)
    return checked_indices(rows, "Rows of the table of embeddings", len(table), gaussians), table


def checked_instances(answer: Iterable[Any], points: int, classes: int) -> list[PredictedInstance]:
    return [
        PredictedInstance(
            np.unique(checked_indices(np.asarray(members), "An instance's members", points, None, least=0)),
            int(checked_indices(np.asarray(label), "An instance's class", classes, least=0)),
            float(checked(np.asarray(score, float), "An instance's confidence", "f")),
        )
        for members, label, score in answer
    ]


def checked_groups(answer: Any, gaussians: int) -> sparse.csr_array:
    from scipy import sparse  # Scoring files has no use for it, and must start quickly.

    if not sparse.issparse(answer) or answer.dtype != bool or answer.shape[1:] != (gaussians,):
        raise AnswerError(f"Groups must be a SciPy sparse matrix of booleans with {gaussians} columns, not {answer!r}.")
    groups = sparse.csr_array(answer, copy=True)
    groups.sum_duplicates()
    groups.eliminate_zeros()
    return groups
