"""What OpenGaussian and InstanceGaussian leave for a scene: clusters with language, and Gaussians with opacities."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from plyfile import PlyData, PlyElement
from pydantic import FiniteFloat, RootModel

from bench.datasets.scans.files import entries
from bench.errors import InputError
from bench.protocols.files import numbers
from bench.protocols.files.folder import Predictions
from bench.scene.json_files import read_json
from bench.scene.ply import finite_columns, read_ply
from bench.store.files import atomic_write, safe_name
from bench.store.npy import read_npz

CLUSTERS = "cluster_lang.npz"

_GAUSSIANS = "point_cloud.ply"
_ARRAYS = ("leaf_feat", "occu_count", "leaf_ind")
_MIN_VIEWS = 2


class TextFeatures:
    """OpenGaussian's text_features.json, which maps texts to their embeddings."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table = read_json(path, RootModel[dict[str, list[FiniteFloat]]], "a map from texts to embeddings").root
        if len({len(embedding) for embedding in self._table.values()}) > 1 or not all(map(any, self._table.values())):
            raise InputError(f"{path} has embeddings that are zero or of different widths. Write it again.")

    def embed_text(self, text: str) -> Float[np.ndarray, "d"]:
        # OpenGaussian asks for "showercurtain", and that spelling comes first so as to give its numbers.
        for spelling in (text.replace(" ", ""), text):
            if spelling in self._table:
                return np.array(self._table[spelling])
        raise InputError(f"{self.path} has no embedding of '{text}'. Add it, or leave the file out to use CLIP.")


def label_clusters(
    predictions: Predictions, path: Path, texts: Sequence[str], points: int
) -> Int[np.ndarray, "points"]:
    """The most similar text to each point's cluster. As in OpenGaussian, a cluster seen too rarely takes the first."""
    with predictions.reading(path, f"the arrays {', '.join(_ARRAYS)}"):
        language, views, clusters = read_npz(path, _ARRAYS)
        if language.ndim != 2 or views.size != len(language) or not np.isfinite(language).all():
            raise ValueError("leaf_feat and occu_count do not have a finite row for each cluster")
        numbers.require_length(clusters.size, points)
        clusters = numbers.whole_numbers(clusters.ravel())
        # A point that was never assigned has the index after the last, and OpenGaussian counts it into the last.
        numbers.require_range(clusters, 0, len(language), "cluster")
        embeddings = np.array([predictions.embed_text(text) for text in texts])
        if embeddings.shape[1] != language.shape[1]:
            raise ValueError(f"its embeddings have {language.shape[1]} numbers, and the texts' {embeddings.shape[1]}")
        similarity = language @ (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).T
        best = np.where(views.ravel() < _MIN_VIEWS, 0, similarity.argmax(axis=1))
        return best[clusters.clip(max=len(language) - 1)]


def write_opacity_logits(folder: Path, scene: str, logits: Float[np.ndarray, "points"]) -> None:
    with atomic_write(folder / safe_name(scene) / _GAUSSIANS) as file:
        PlyData([PlyElement.describe(np.rec.fromarrays([logits], [("opacity", "<f4")]), "vertex")]).write(file)


def read_opacity_logits(predictions: Predictions, scene: str, points: int) -> Float[np.ndarray, "points"]:
    """From the scene's point_cloud.ply, or else from that of the last iteration that 3DGS saved."""
    folder = predictions.scene_folder(safe_name(scene))
    saved = predictions.find(folder, "point_cloud")
    iterations = [path for path in entries(saved) if path.name.startswith("iteration_")] if saved else []
    path = predictions.find(folder, _GAUSSIANS) or predictions.find(iterations[-1] if iterations else None, _GAUSSIANS)
    if not path:
        raise InputError(
            f"The opacity filter needs the Gaussians of {scene}. Put them in {predictions.root / scene} as "
            f"{_GAUSSIANS} or point_cloud/iteration_N/{_GAUSSIANS}, or use the protocol without the filter."
        )
    with predictions.reading(path, "a Gaussian for each point"):
        logits = finite_columns(path, read_ply(path)["vertex"], ["opacity"])[:, 0]
        numbers.require_length(len(logits), points)
    return logits
