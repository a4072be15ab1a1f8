"""Folders of masks: <scene>/<frame>/<query>.png, or OpenGaussian's <scene>/<frame>_<query>.png."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import PIL.Image

from bench.protocols.files.folder import Predictions
from bench.scene.photos import over_black
from bench.scene.view import Mask
from bench.store.files import atomic_write, safe_name

Pair = tuple[str, str]
"""A view and a query."""

_THRESHOLD = 10  # OpenGaussian's, out of 255.


class MaskFiles(Mapping[Pair, Mask]):
    """The masks that `folder` has of the pairs in `shapes`. Each is read when it is asked for, and not kept."""

    def __init__(self, predictions: Predictions, folder: Path | None, shapes: Mapping[Pair, tuple[int, ...]]) -> None:
        self._predictions, self._shapes = predictions, shapes
        self._paths = {pair: path for pair in shapes if (path := _find_mask(predictions, folder, *pair))}

    def __getitem__(self, pair: Pair) -> Mask:
        return _read_mask(self._predictions, self._paths[pair], self._shapes[pair])

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def write_mask(folder: Path, view: str, text: str, mask: Mask) -> None:
    with atomic_write(folder / safe_name(view) / f"{safe_name(text)}.png") as file:
        PIL.Image.fromarray(mask).convert("L").save(file, "PNG")


def _find_mask(predictions: Predictions, folder: Path | None, view: str, text: str) -> Path | None:
    names = [f"{stem}{ending}" for ending in (".png", ".jpg") for stem in (safe_name(text), text)]
    nested = predictions.find(predictions.find(folder, safe_name(view)), *names)
    return nested or predictions.find(folder, *(f"{view}_{name}" for name in names))


def _read_mask(predictions: Predictions, path: Path, shape: tuple[int, ...]) -> Mask:
    with predictions.reading(path, "a mask of the frame's size, white where the query is"):
        try:
            opened = PIL.Image.open(path, formats=("PNG", "JPEG"))
        except PIL.Image.DecompressionBombError as error:
            raise ValueError(error) from None
        with opened as image:
            if image.size != shape[::-1]:
                raise ValueError(f"it is {image.width}x{image.height} pixels, but its frame is {shape[1]}x{shape[0]}")
            grey = np.asarray(image if image.mode.startswith("I") else over_black(image).convert("L"))
    # A mask of zeros and ones would lie wholly under the threshold, and score 0 without a word.
    return grey > (_THRESHOLD if grey.max() > 1 else 0)
