"""A class for each point: submissions to ScanNet and ScanNet++, Pointcept's results and OpenGaussian's."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Int

from bench.datasets.dataset import PointTruth
from bench.errors import InputError, abridged
from bench.protocols.files import numbers
from bench.protocols.files.folder import Predictions
from bench.protocols.files.opengaussian import CLUSTERS, label_clusters
from bench.store.files import safe_name
from bench.store.npy import map_npy

Ranked = Int[np.ndarray, "points guesses"]
"""Class indices, best first; -1 is none."""


def write_labels(folder: Path, scene: str, truth: PointTruth, ranked: Ranked) -> None:
    numbers.write_numbers(folder / f"{safe_name(scene)}.txt", numbers.to_ids(ranked, truth))


def read_labels(predictions: Predictions, scene: str, truth: PointTruth, texts: Mapping[int, str]) -> Ranked:
    """`texts` are those of the classes that are asked for, among which clusters must choose."""
    name, points = safe_name(scene), len(truth.classes)
    text, array = (predictions.find(predictions.root, name + ending) for ending in (".txt", "_pred.npy"))
    clusters = predictions.find(predictions.scene_folder(name), CLUSTERS)
    if len(found := [path for path in (text, array, clusters) if path]) > 1:
        raise InputError(f"{abridged(found)} each hold predictions for {scene}. Keep only one in the folder.")
    if text:
        ids = "the dataset's id of its class" if truth.class_ids else "the index of its class"
        with predictions.reading(text, f"a line for each point, with {ids}"):
            return numbers.from_ids(_with_few_guesses(numbers.read_numbers(text, points), truth), truth)
    if array:
        with predictions.reading(array, "an array with the index of each point's class"):
            indices = np.atleast_1d(map_npy(array))
            numbers.require_length(len(indices), points)
            ranked = _with_few_guesses(indices.reshape(points, -1), truth)
            return numbers.checked_indices(numbers.whole_numbers(ranked), truth)
    if clusters:
        return np.array(list(texts))[label_clusters(predictions, clusters, list(texts.values()), points), None]
    raise predictions.missing(scene, f"{name}.txt, {name}_pred.npy or {name}/{CLUSTERS}")


def _with_few_guesses(ranked: np.ndarray, truth: PointTruth) -> np.ndarray:
    most = 3 if numbers.is_scannetpp(truth) else 1
    if not 1 <= ranked.shape[1] <= most:
        raise ValueError(f"it has {ranked.shape[1]} numbers for each point, and the most allowed is {most}")
    return ranked
