"""Captures posed by COLMAP: images/ beside sparse/ or sparse/0/."""

import math
import os
from pathlib import Path
from urllib.parse import unquote_to_bytes

import numpy as np
import pycolmap
from jaxtyping import Float
from natsort import natsorted

from bench.errors import InputError
from bench.scene.assemble import assemble_views, find_image
from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.colmap_files import load_model
from bench.scene.lens import Lens
from bench.scene.photos import PhotoFile
from bench.scene.ply import read_points
from bench.scene.points import PointCloud


def read_colmap(folder: Path, cameras: Path, images: str = "images", stride: int = 1) -> Capture:
    """Every `stride`-th image in the sub-folder `images`, posed by the model that holds the file `cameras`."""
    model = load_model(cameras)
    shots = []
    for image in natsorted(model.images.values(), key=_file_name)[::stride]:
        name = _file_name(image)
        lens = _lens(cameras, image.camera)
        pose = _matrix(image.cam_from_world())
        if pose is None:
            raise InputError(f"The pose of {name} in {cameras.with_stem('images')} is damaged. Export the model again.")
        (fx, _, cx), (_, fy, cy), _ = image.camera.calibration_matrix().tolist()
        camera = Camera(image.camera.width, image.camera.height, fx, fy, cx, cy, pose)
        shots.append((camera, PhotoFile(find_image(folder / images, name), lens)))
    views = assemble_views(cameras.with_stem("images"), folder / images, shots)
    return Capture(folder.resolve().name, views, _points(cameras.with_stem("points3D"), model))


def _file_name(image: pycolmap.Image) -> str:
    return os.fsdecode(unquote_to_bytes(image.name)).replace("\\", "/")


def _matrix(pose: pycolmap.Rigid3d) -> Float[np.ndarray, "4 4"] | None:
    """None unless the quaternion has unit length up to rounding: pycolmap makes a matrix of any four numbers."""
    length = math.hypot(*pose.rotation.quat)
    if not (math.isclose(length, 1, abs_tol=0.01) and np.isfinite(pose.translation).all()):
        return None
    exact = pycolmap.Rigid3d(pycolmap.Rotation3d(pose.rotation.quat / length), pose.translation)
    return np.vstack([exact.matrix(), [0, 0, 0, 1]])


def _lens(path: Path, camera: pycolmap.Camera) -> Lens | None:
    model = camera.model.name
    if model == "EQUIRECTANGULAR":
        raise InputError(f"Camera {camera.camera_id} in {path} is a panorama. Split it into perspective views first.")
    if not np.isfinite(camera.params).all() or min(camera.focal_length_x, camera.focal_length_y) <= 0:
        raise InputError(
            f"Camera {camera.camera_id} in {path} has impossible parameters ({camera.params_to_string()}). "
            "Export the model again."
        )
    # A fisheye bends rays even when all its coefficients are zero.
    if "FISHEYE" in model or camera.params[camera.extra_params_idxs()].any():
        return Lens(model, camera.width, camera.height, tuple(camera.params.tolist()))
    return None


def _points(path: Path, model: pycolmap.Reconstruction) -> PointCloud:
    if not model.num_points3D():
        ply = path.with_suffix(".ply")
        return read_points(ply) if ply.exists() else PointCloud.empty()
    points = [point for _, point in sorted(model.points3D.items())]
    positions = np.array([point.xyz for point in points])
    if not np.isfinite(positions).all():
        raise InputError(f"{path} has points at NaN or infinite positions. Remove them, or export the model again.")
    return PointCloud(positions, np.array([point.color for point in points], np.uint8))
