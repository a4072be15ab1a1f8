"""A scan's posed frames, from an export, from OpenGaussian's JSON files or from the recording."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bench.datasets.scannet.sens import read_recording
from bench.datasets.scans.cameras import pinhole_camera
from bench.datasets.scans.files import entries, first_existing, reading
from bench.errors import InputError
from bench.scene.assemble import assemble_views
from bench.scene.camera import Camera
from bench.scene.photos import PhotoFile, Size, image_size
from bench.scene.points import PointCloud
from bench.scene.view import View

VIDEO_STRIDE = 20
# A hand-held camera moves about a centimetre between video frames, and far more between those of a thinned export.
_VIDEO_STEP_METRES = 0.03


class Frames(NamedTuple):
    views: tuple[View, ...] = ()
    dropped: int = 0


def read_frames(scan: Path, root: Path, stride: int | None) -> Frames:
    """An export comes before the recording, since it shows which frames the user wants."""
    if (scan / "pose").is_dir():
        return _exported(scan / "color", scan / "pose", stride)
    for flat in (root / "posed_images" / scan.name, scan):
        if (flat / "intrinsic.txt").exists():
            return _exported(flat, flat, stride)
    if (scan / "transforms_train.json").exists():
        return _opengaussian(scan, stride)
    if (recording := scan / f"{scan.name}.sens").exists():
        return _recorded(recording, stride)
    if entries(scan / "color"):
        raise InputError(f"{scan} has images in color/ but no poses. Export pose/ and intrinsic/ beside them.")
    return Frames()


def _recorded(path: Path, stride: int | None) -> Frames:
    recording = read_recording(path)
    poses = recording.camera_to_world
    tracked, dropped = _choose(path, poses, stride or _usual_stride(poses))
    views = []
    for index in tracked:
        photo = recording.photos[index]
        photo.check()
        camera = _camera(f"Frame {index} of {path}", photo.size, recording.intrinsics, poses[index])
        views.append(View(str(index), camera, photo))
    return Frames(tuple(views), dropped)


def _exported(image_folder: Path, pose_folder: Path, stride: int | None) -> Frames:
    images = _colour_images(image_folder)
    scan = image_folder.parent
    calibration = first_existing(image_folder / "intrinsic.txt", scan / "intrinsics_color.txt")
    intrinsics = _read_matrix(calibration or scan / "intrinsic" / "intrinsic_color.txt")
    pose_files = {path.stem: path for path in entries(pose_folder) if path.suffix.lower() == ".txt"}
    poses = np.array([_read_matrix(pose_files.get(path.stem, pose_folder / f"{path.stem}.txt")) for path in images])
    numbers = [int(path.stem) for path in images if path.stem.isdecimal()]
    has_gaps = (np.diff(numbers) > 1).any()
    tracked, dropped = _choose(pose_folder, poses, stride or (1 if has_gaps else _usual_stride(poses)))
    size = image_size(images[0])
    shots = [(_camera(str(images[i]), size, intrinsics, poses[i]), PhotoFile(images[i])) for i in tracked]
    return Frames(assemble_views(pose_folder, image_folder, shots), dropped)


def _colour_images(folder: Path) -> list[Path]:
    files = entries(folder)
    # Where the two share a folder, the PNG files are depth.
    for suffixes in [(".jpg", ".jpeg"), (".png",)]:
        if images := [path for path in files if path.suffix.lower() in suffixes]:
            return images
    raise InputError(f"{folder} holds no JPEG or PNG images, though the scan has poses. Export its frames again.")


def _opengaussian(scan: Path, stride: int | None) -> Frames:
    # Imported here so that scoring does not wait for pycolmap.
    from bench.scene.transforms import read_transforms

    train = read_transforms(scan / "transforms_train.json", PointCloud.empty())
    return Frames(train.views[::stride], train.dropped_views)


def _usual_stride(poses: Float[np.ndarray, "frames 4 4"]) -> int:
    positions = poses[np.isfinite(poses).all(axis=(1, 2)), :3, 3]
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    return VIDEO_STRIDE if len(steps) >= VIDEO_STRIDE and np.median(steps) < _VIDEO_STEP_METRES else 1


def _choose(source: Path, poses: Float[np.ndarray, "frames 4 4"], stride: int) -> tuple[list[int], int]:
    """Of every `stride`-th frame, those that were tracked and the number that were not."""
    wanted = range(0, len(poses), stride)
    tracked = [index for index in wanted if np.isfinite(poses[index]).all()]
    if not tracked:
        raise InputError(f"Tracking was lost in all {len(wanted)} frames taken from {source}. Lower frame_stride.")
    return tracked, len(wanted) - len(tracked)


def _camera(where: str, size: Size, intrinsics: Float[np.ndarray, "4 4"], pose: Float[np.ndarray, "4 4"]) -> Camera:
    shifted = intrinsics[:3, :3].copy()
    shifted[:2, 2] += 0.5  # ScanNet puts the first pixel's centre at 0, and `Camera` at 0.5.
    return pinhole_camera(where, size, shifted, pose)


def _read_matrix(path: Path) -> Float[np.ndarray, "4 4"]:
    with reading(path, "a 4x4 matrix"):
        # Lost poses that were written on Windows read -1.#INF or -1.#IND.
        words = path.read_text(encoding="utf-8-sig").split()
        if len(words) != 16:
            raise ValueError(f"it has {len(words)} values between spaces, not 16")
        return np.array(["nan" if ".#" in word else word for word in words], float).reshape(4, 4)
