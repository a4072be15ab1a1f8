"""What every reader of posed image files does last."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from natsort import natsorted

from bench.errors import InputError, abridged
from bench.scene.camera import Camera
from bench.scene.photos import PhotoFile, check_images
from bench.scene.view import View


def assemble_views(source: Path, images: Path, shots: Iterable[tuple[Camera, PhotoFile]]) -> tuple[View, ...]:
    """Name the shots listed in `source` by their paths under `images`, put them in order and check their files."""
    shots = natsorted(shots, key=lambda shot: (_name(shot[1].path, images), shot[1].path.name))
    views = tuple(View(_name(photo.path, images), camera, photo) for camera, photo in shots)
    if not views:
        raise InputError(f"{source} holds no posed image. Compute the poses again.")
    if repeated := [name for name, count in Counter(view.name for view in views).items() if count > 1]:
        raise InputError(
            f"{source} lists several images named {abridged(repeated)}. "
            "Views are named without extensions, so rename or remove all but one."
        )
    check_images((photo.path, (camera.width, camera.height)) for camera, photo in shots)
    return views


def find_image(folder: Path, name: str, extensions: Sequence[str] = ()) -> Path:
    """As named, or with one of `extensions`. Copies to and from macOS change the Unicode form of names."""
    spellings = [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    candidates = (Path(f"{folder / spelling}{ending}") for spelling in spellings for ending in ("", *extensions))
    return next(filter(os.path.isfile, candidates), folder / name)


def _name(path: PurePath, images: Path) -> str:
    relative = path.relative_to(images) if path.is_relative_to(images) else path
    return (relative.parent / relative.stem).as_posix()
