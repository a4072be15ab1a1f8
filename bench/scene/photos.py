"""Image files. Where poses come with them, pixels are taken as stored: like COLMAP, we ignore EXIF orientation."""

import os
import struct
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import PIL.Image
from PIL.ExifTags import IFD, Base

from bench.errors import InputError, abridged
from bench.scene.storage import TURNS, UPRIGHT, Size, Storage
from bench.scene.view import Image, View
from bench.store.digest import digest, file_digest

if TYPE_CHECKING:
    from bench.scene.lens import Lens


@dataclass(frozen=True)
class PhotoFile:
    path: Path
    lens: Lens | None = None

    def read(self) -> Image:
        with _opened(self.path) as image:
            pixels = _rgb(image)
        return self.lens.undistort(pixels) if self.lens else pixels

    def as_stored(self, pixels: np.ndarray) -> np.ndarray:
        return self.lens.distort(pixels) if self.lens else pixels

    def fingerprint(self) -> str:
        return digest(file_digest(self.path), self.lens)


@dataclass(frozen=True)
class UprightPhoto:
    """A photograph that came without a pose, shrunk and turned the way that it was taken, which the 2D models need."""

    path: Path
    content: str
    """The file's hash."""
    size: Size
    storage: Storage

    def read(self) -> Image:
        with _opened(self.path) as image:
            image.draft("RGB", (min(self.size),) * 2)  # A JPEG decodes far quicker at a fraction of its size.
            upright = PIL.Image.fromarray(_rgb(image))
        if self.storage.is_turned:
            upright = upright.transpose(TURNS[self.storage.orientation][0])
        pixels = np.array(upright.resize(self.size))
        return self.storage.lens.undistort(pixels) if self.storage.lens else pixels

    def as_stored(self, pixels: np.ndarray) -> np.ndarray:
        return self.storage.as_stored(pixels)

    def fingerprint(self) -> str:
        return digest(self.content, self.size, self.storage)


def storage_of(view: View) -> Storage:
    photo, size = view.photo, (view.camera.width, view.camera.height)
    if isinstance(photo, PhotoFile):
        return Storage(size, photo.lens, orientation(photo.path))
    return photo.storage if isinstance(photo, UprightPhoto) else Storage(size)


def orientation(path: Path) -> int:
    """The EXIF tag, unless Pillow obeys it by itself, as it does a TIFF's."""
    with _opened(path) as image:
        tag = UPRIGHT if image.format == "TIFF" else _exif(image).get(Base.Orientation)
    return int(tag) if tag in TURNS else UPRIGHT


def equivalent_focal_length(path: Path) -> int:
    """In millimetres on 35 mm film, or 0 if the file does not say."""
    with _opened(path) as image:
        length = _exif(image).get_ifd(IFD.Exif).get(Base.FocalLengthIn35mmFilm)
    return length if isinstance(length, int) else 0


def _exif(image: PIL.Image.Image) -> PIL.Image.Exif:
    try:
        return PIL.Image.Image.getexif(image)  # A PNG's own method would decode the pixels in search of one.
    except SyntaxError, struct.error:  # Damaged tags do not spoil the picture.
        return PIL.Image.Exif()


def image_size(path: Path) -> Size:
    """From the header alone."""
    with _opened(path) as image:
        return image.size


def check_images(images: Iterable[tuple[Path, Size]]) -> None:
    """Raise one InputError unless every image is present, whole and of the size that its camera has."""
    expected = dict(images)
    present = {path: size for path, size in expected.items() if os.path.isfile(path)}  # noqa: PTH113 (it never raises)
    missing = [path for path in expected if path not in present]
    with ThreadPoolExecutor() as pool:
        faults = {path: fault for path, fault in zip(present, pool.map(_fault, present.items()), strict=True) if fault}
    problems = []
    if missing:
        problems.append(
            f"{len(missing)} of {len(expected)} images are missing: {abridged(missing, 3)}. "
            "Put them there, or remove their cameras from the capture."
        )
    if faults:
        first, *others = faults
        rest = f" Also unusable: {abridged(path.name for path in others)}." if others else ""
        problems.append(faults[first] + rest)
    if problems:
        raise InputError(" ".join(problems))


def _fault(entry: tuple[Path, Size]) -> str | None:
    path, expected = entry
    try:
        with _opened(path) as image:
            if image.size != expected:
                return _size_message(path, image.size, expected)
            if image.format == "PNG":
                image.verify()
            else:
                image.draft("L", (1, 1))  # A JPEG has no checksum, but is quick to decode at an eighth of its size.
                image.load()
    except InputError as error:
        return str(error)
    return None


def _size_message(path: Path, actual: Size, expected: Size) -> str:
    if actual == expected[::-1]:
        advice = (
            "The likely cause is EXIF orientation, which is ignored here as it is in COLMAP. "
            "Save the image with its pixels turned the way they were when the poses were computed."
        )
    else:
        advice = "Use the images that the poses were computed from, or rescale the camera to match."
    return f"{path} is {actual[0]}x{actual[1]} pixels, but its camera is {expected[0]}x{expected[1]}. {advice}"


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    try:
        # Named formats only: Pillow hands some others, such as PostScript, to outside programs.
        with PIL.Image.open(path, formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")) as image:
            yield image
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Put it there, or remove its camera from the capture.") from None
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not an image ({error}). Copy it again, or save it as JPEG or PNG."
        ) from error


def _rgb(image: PIL.Image.Image) -> Image:
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, whose range is unknown")
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip instead of scaling.
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.array(over_black(image).convert("RGB"))


def over_black(image: PIL.Image.Image) -> PIL.Image.Image:
    if not image.has_transparency_data:
        return image
    return PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
