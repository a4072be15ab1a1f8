"""Reading a capture, whichever layout it has."""

from pathlib import Path

from bench.errors import InputError
from bench.scene.capture import Capture

_POSE_FILES = (
    "sparse/0/cameras.bin",
    "sparse/0/cameras.txt",
    "sparse/cameras.bin",
    "sparse/cameras.txt",
    "transforms.json",
    "transforms_train.json",
)


def holds_capture(folder: Path) -> bool:
    """Whether `folder` is meant as a capture, even if it has lost some of its files."""
    return (folder / "sparse").is_dir() or _pose_file(folder) is not None


def read_capture(folder: Path) -> Capture:
    """The posed images in `folder`, in the coordinates of its files, with every image checked."""
    # Imported here so that listing scenes does not wait for pycolmap.
    from bench.scene.colmap import read_colmap
    from bench.scene.transforms import read_transforms

    poses = _pose_file(folder)
    if poses is None:
        cause = "holds no camera poses" if folder.is_dir() else "is not a folder"
        raise InputError(
            f"{folder} {cause}. A capture is a folder with a transforms.json, or with images/ and a COLMAP model "
            "(cameras, images and points3D, as .bin or .txt) in sparse/ or sparse/0/."
        )
    return read_transforms(poses) if poses.suffix == ".json" else read_colmap(folder, poses)


def _pose_file(folder: Path) -> Path | None:
    return next((folder / name for name in _POSE_FILES if (folder / name).is_file()), None)
