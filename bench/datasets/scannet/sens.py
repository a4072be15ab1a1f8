"""ScanNet's .sens recordings. They run to gigabytes, so only the frames' headers are read until pixels are wanted."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
from jaxtyping import Float

from bench.datasets.scans.files import reading
from bench.scene.photos import Size
from bench.scene.view import Image
from bench.store.digest import digest

_VERSION = 4
_MAX_FRAMES = 500_000  # Over four hours of video.
_CODECS = {1: "PNG", 2: "JPEG"}
_PREAMBLE = struct.Struct("<IQ")  # Version, length of the sensor's name.
# Colour intrinsics, three more matrices, colour codec, depth codec, colour size, depth size and unit, frames.
_HEADER = struct.Struct("<16f192xi4x2I12xQ")
_FRAME = struct.Struct("<16f16x2Q")  # Pose, two times, bytes of colour, bytes of depth.


@dataclass(frozen=True)
class SensPhoto:
    path: Path
    offset: int
    length: int
    size: Size

    def read(self) -> Image:
        with reading(self.path, f"a recording with an image at byte {self.offset}"):
            return np.array(self._open().convert("RGB"))

    def check(self) -> None:
        with reading(self.path, f"a recording with an image at byte {self.offset}"):
            self._open()

    def as_stored(self, pixels: np.ndarray) -> np.ndarray:
        return pixels

    def fingerprint(self) -> str:
        return digest(self._encoded())

    def _open(self) -> PIL.Image.Image:
        try:
            image = PIL.Image.open(io.BytesIO(self._encoded()), formats=tuple(_CODECS.values()))
        except PIL.UnidentifiedImageError, PIL.Image.DecompressionBombError:
            raise ValueError("the image is damaged") from None
        if image.size != self.size:
            raise ValueError(f"the image's size is {image.size}, but the header says {self.size}")
        return image

    def _encoded(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.length)


@dataclass(frozen=True, eq=False)
class Recording:
    intrinsics: Float[np.ndarray, "4 4"]
    camera_to_world: Float[np.ndarray, "frames 4 4"]
    """Not finite where tracking was lost."""
    photos: list[SensPhoto]


def read_recording(path: Path) -> Recording:
    with reading(path, "a .sens recording"), path.open("rb") as file:
        end = path.stat().st_size
        version, name_length = _unpack(file, _PREAMBLE)
        if version != _VERSION:
            raise ValueError(f"its version is {version}, not {_VERSION}")
        file.seek(min(name_length, end), io.SEEK_CUR)
        *intrinsics, codec, width, height, frames = _unpack(file, _HEADER)
        if codec not in _CODECS:
            raise ValueError(f"its colour codec is number {codec}, which is neither PNG nor JPEG")
        if not 0 < frames * _FRAME.size <= end:
            raise ValueError(f"its header promises {frames} frames in {end} bytes")
        if frames > _MAX_FRAMES:
            raise ValueError(f"its header promises {frames:,} frames, over the limit of {_MAX_FRAMES:,}")
        poses, photos = [], []
        for frame in range(frames):
            *pose, colour_bytes, depth_bytes = _unpack(file, _FRAME)
            if file.tell() + colour_bytes + depth_bytes > end:
                raise ValueError(f"it is truncated in frame {frame} of {frames}")
            poses.append(pose)
            photos.append(SensPhoto(path, file.tell(), colour_bytes, (width, height)))
            file.seek(colour_bytes + depth_bytes, io.SEEK_CUR)
    return Recording(np.reshape(intrinsics, (4, 4)), np.reshape(poses, (-1, 4, 4)), photos)


def _unpack(file: BinaryIO, layout: struct.Struct) -> tuple:
    data = file.read(layout.size)
    if len(data) < layout.size:
        raise ValueError("it is truncated")
    return layout.unpack(data)
