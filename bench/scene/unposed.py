"""A plain folder of photographs, made into a capture. Nothing is written to the folder."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from natsort import natsorted

from bench.errors import InputError, abridged
from bench.scene import posing
from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.lens import Lens
from bench.scene.photos import UprightPhoto, image_size, orientation
from bench.scene.points import PointCloud
from bench.scene.storage import UPRIGHT, Storage
from bench.scene.view import View
from bench.store.cache import Cache
from bench.store.digest import file_digest

_READABLE = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".ppm")
_UNREADABLE = (".heic", ".heif", ".avif", ".dng", ".cr2", ".cr3", ".nef", ".arw")
_VIDEOS = (".mov", ".mp4")
_SUBFOLDERS = ("", "images", "input")
_MAX_SIDE = 1600  # As 3DGS shrinks its images. Every stage would otherwise decode and undistort 12 megapixels.
_SIDEWAYS = (5, 6, 7, 8)


@dataclass(frozen=True)
class Photographs:
    folder: Path
    files: Sequence[Path]
    """In natural order."""
    unreadable: Sequence[Path]
    """Of formats such as HEIC, with no converted copy."""

    def posed(self, cache: Cache, threads: int) -> Capture:
        """The views are named as in `names`, and those that could not be posed are left out."""
        photos = [_upright(path) for path in self.files]
        inputs = (posing.VERSION, [photo.fingerprint() for photo in photos])
        found = cache.entry("poses", inputs, lambda: posing.find_poses(photos, threads)).load()
        if len(found["posed"]) < posing.MIN_PHOTOS:
            raise InputError(
                f"The {len(photos)} photographs in {self.folder} could not be posed, since too few of them match. "
                "Take sharp ones of a still scene, with a step between each and the next and most of the view shared."
            )
        names = self.names()
        shots = zip(found["posed"], found["parameters"].tolist(), found["world_to_camera"], strict=True)
        views = []
        for index, (focal, cx, cy, radial), pose in shots:
            photo = photos[index]
            width, height = photo.size
            lens = Lens(posing.CAMERA_MODEL, width, height, (focal, cx, cy, radial))
            camera = Camera(width, height, focal, focal, cx, cy, pose)
            views.append(View(names[index], camera, replace(photo, storage=replace(photo.storage, lens=lens))))
        points = PointCloud(found["positions"], found["colours"])
        return Capture(self.folder.resolve().name, tuple(views), points, dropped_views=len(photos) - len(views))

    def names(self) -> list[str]:
        """Without their extensions, where that tells them apart."""
        stems = Counter(path.stem for path in self.files)
        return [path.stem if stems[path.stem] == 1 else path.name for path in self.files]

    def left_out_of(self, capture: Capture) -> list[str]:
        """A sentence for each reason."""
        posed = {view.name for view in capture.views}
        reasons = {
            "could not be posed": [name for name in self.names() if name not in posed],
            "are in a format that is not read": [path.name for path in self.unreadable],
        }
        count = len(self.files) + len(self.unreadable)
        return [
            f"{len(names)} of {count} photographs {reason}, and were left out: {abridged(names, 20)}."
            for reason, names in reasons.items()
            if names
        ]


def find_photographs(folder: Path) -> Photographs | None:
    """Those in `folder` itself or in its images/ or input/, whichever has most. None if it has nothing of the kind."""
    place = max((folder / name for name in _SUBFOLDERS), key=lambda place: len(_files(place, _READABLE + _UNREADABLE)))
    files = _files(place, _READABLE)
    converted = {path.stem for path in files}
    unreadable = [path for path in _files(place, _UNREADABLE) if path.stem not in converted]
    if len(unreadable) > len(files):
        raise InputError(
            f"{place} holds {unreadable[0].suffix[1:].upper()} photographs, such as {unreadable[0].name}, which are "
            "not read. Convert them to JPEG, or set the phone's camera to save JPEG ('Most Compatible')."
        )
    if not files and (videos := _files(folder, _VIDEOS)):
        raise InputError(
            f"{videos[0]} is a video. Save its frames in a folder, as in: ffmpeg -i VIDEO -vf fps=2 -q:v 2 DIR/%04d.jpg"
        )
    if 0 < len(files) < posing.MIN_PHOTOS:
        raise InputError(
            f"{place} holds too few photographs to pose ({len(files)}). Take 30 or more, walking round the object."
        )
    return Photographs(place, files, unreadable) if files else None


def _files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    found = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes and not path.is_dir())
    return natsorted(found, key=lambda path: (path.stem, path.name))


def _upright(path: Path) -> UprightPhoto:
    stored, tag = image_size(path), orientation(path)
    width, height = stored[::-1] if tag in _SIDEWAYS else stored
    factor = min(1, _MAX_SIDE / max(stored))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    return UprightPhoto(path, file_digest(path), size, Storage(stored, None, tag, is_turned=tag != UPRIGHT))
