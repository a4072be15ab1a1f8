"""Priors read from LangSplat's `language_features/` folders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.errors import InputError, abridged
from bench.priors.config import LANGSPLAT_CLIP, EmbeddingConfig
from bench.priors.masks import Masks
from bench.priors.pretrained import Embedder
from bench.scene.view import View
from bench.store.cache import Entry
from bench.store.digest import file_digest
from bench.store.npy import map_npy
from bench.vectors import unit

_VERSION = 1
_LEVELS = [3, 2, 1]  # LangSplat stores default, subpart, part, whole.


def require_matching_encoder(config: EmbeddingConfig) -> None:
    """The files do not name their encoder, and another of the same width would give plausible nonsense."""
    name = config.model.lower().replace("_", "-")
    if "laion2b-s34b-b88k" not in name:
        raise InputError(
            f"LangSplat's language features come from OpenCLIP ViT-B-16 laion2b_s34b_b88k, so text from "
            f"'{config.model}' cannot be compared with them. Add --set embeddings.model={LANGSPLAT_CLIP} "
            "(or a local copy with that tag in its path)."
        )


class LangSplatPriors:
    def __init__(self, folder: Path, views: Sequence[View], embedder: Embedder) -> None:
        self.folder, self.cache, self.embed_text = folder, embedder.cache, embedder.embed_text
        missing = [file.name for view in views for file in self._files(view) if not file.is_file()]
        if missing:
            raise InputError(
                f"{folder} lacks {abridged(missing)}. Put LangSplat's features for every image there, "
                "or use --set priors=sam."
            )
        width = len(self.embed_text("object"))
        for view in views:
            self._check(view, width)

    def masks(self, view: View) -> Entry:
        return self.cache.entry("masks", self._inputs(view), lambda: vars(self._read(view)[0]))

    def embeddings(self, view: View, masks: Entry) -> Entry:
        return self.cache.entry("embeddings", masks.key, lambda: {"embeddings": unit(self._read(view)[1])})

    def _files(self, view: View) -> tuple[Path, Path]:
        return self.folder / f"{view.name}_s.npy", self.folder / f"{view.name}_f.npy"

    def _inputs(self, view: View) -> object:
        return "langsplat", _VERSION, [file_digest(file) for file in self._files(view)], view.photo.fingerprint()

    def _check(self, view: View, width: int) -> None:
        maps_file, rows_file = self._files(view)
        maps, rows = _opened(maps_file), _opened(rows_file)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise InputError(
                f"{rows_file} has shape {rows.shape}, but the text encoder gives {width} dimensions. "
                "Use language_features/, not the compressed language_features_dim3/."
            )
        camera = view.camera
        has_four = maps.ndim == 3 and len(maps) == 4 and maps.size
        if not has_four or abs(maps.shape[2] - maps.shape[1] * camera.width / camera.height) > 2:
            raise InputError(
                f"{maps_file} has shape {maps.shape}, not four maps of a {camera.width}x{camera.height} image. "
                "Make the features again from these images."
            )

    def _read(self, view: View) -> tuple[Masks, np.ndarray]:
        maps_file, rows_file = self._files(view)
        maps, rows = _opened(maps_file)[_LEVELS].astype(np.int32), _opened(rows_file).astype(np.float32)
        if maps.max() >= len(rows):
            raise InputError(f"{maps_file} names mask {maps.max()}, but {rows_file} has {len(rows)}. Make both again.")
        used = np.unique(maps[maps >= 0])
        if not np.isfinite(rows[used]).all():
            raise InputError(f"{rows_file} has NaN or infinite features. Make it again.")
        return Masks.from_labels(np.where(maps < 0, -1, np.searchsorted(used, maps)), len(used)), rows[used]


def _opened(path: Path) -> np.ndarray:
    try:
        return map_npy(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a whole NumPy array ({error}). Copy or make it again.") from None
