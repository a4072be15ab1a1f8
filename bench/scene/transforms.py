"""Captures posed by a transforms.json, as nerfstudio, instant-ngp and NeRF's Blender scenes write it."""

import math
import os
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from jaxtyping import Float
from pydantic import BaseModel, Field, FiniteFloat

from bench.errors import InputError
from bench.scene.assemble import assemble_views, find_image
from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.json_files import read_json
from bench.scene.lens import Lens
from bench.scene.photos import PhotoFile, image_size
from bench.scene.ply import read_points
from bench.scene.points import PointCloud
from bench.scene.poses import rigid_inverse

_EXTENSIONS = (".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG")
_OPENGL_TO_OPENCV = np.array([1.0, -1.0, -1.0, 1.0])

_Side = Annotated[int, Field(gt=0, lt=2**31)]
_Focal = Annotated[FiniteFloat, Field(gt=0)]
_Angle = Annotated[FiniteFloat, Field(gt=0, lt=math.pi)]
# JavaScript writes NaN and infinity as null.
_Row = Annotated[list[float | None], Field(min_length=4, max_length=4)]


class _Intrinsics(BaseModel):
    """Given for the whole file, for one frame, or both; the frame's win."""

    w: _Side | None = None
    h: _Side | None = None
    fl_x: _Focal | None = None
    fl_y: _Focal | None = None
    camera_angle_x: _Angle | None = None
    camera_angle_y: _Angle | None = None
    cx: FiniteFloat | None = None
    cy: FiniteFloat | None = None
    camera_model: Literal["OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL"] = "OPENCV"
    is_fisheye: bool = False
    k1: FiniteFloat = 0
    k2: FiniteFloat = 0
    k3: FiniteFloat = 0
    k4: FiniteFloat = 0
    p1: FiniteFloat = 0
    p2: FiniteFloat = 0
    distortion_params: Annotated[list[FiniteFloat], Field(min_length=6, max_length=6)] | None = None


class _Frame(_Intrinsics):
    file_path: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    transform_matrix: list[_Row] = Field(min_length=3, max_length=4)

    @property
    def camera_to_world(self) -> Float[np.ndarray, "rows 4"]:
        return np.array(self.transform_matrix, float)


class _Transforms(_Intrinsics):
    frames: list[_Frame]
    ply_file_path: str | None = None


def read_transforms(path: Path, points: PointCloud | None = None) -> Capture:
    """The capture that `path` describes, with `points` in place of those that it names, if they are given.

    nerfstudio's `applied_transform` is not used: it has been applied already, to both the poses and the points.
    """
    file = read_json(path, _Transforms, "a transforms.json")
    tracked = [frame for frame in file.frames if np.isfinite(frame.camera_to_world).all()]
    shots = [_shot(path, file, frame) for frame in tracked]
    images = Path(os.path.commonpath([photo.path.parent for _, photo in shots] or [path.parent]))
    views = assemble_views(path, images, shots)
    if points is None:
        ply = file.ply_file_path
        points = read_points(path.parent.absolute() / ply.replace("\\", "/")) if ply else PointCloud.empty()
    return Capture(path.parent.resolve().name, views, points, dropped_views=len(file.frames) - len(tracked))


def _shot(path: Path, file: _Transforms, frame: _Frame) -> tuple[Camera, PhotoFile]:
    where = f"Frame '{frame.file_path}' of {path}"
    image = find_image(path.parent.absolute(), frame.file_path.replace("\\", "/"), _EXTENSIONS)
    given = file.model_copy(update={key: getattr(frame, key) for key in frame.model_fields_set})
    width, height = (given.w, given.h) if given.w and given.h else image_size(image)
    width, height = given.w or width, given.h or height
    fx, fy = _focal_lengths(frame, width, height)
    shared_fx, shared_fy = _focal_lengths(file, width, height)
    fx, fy = fx or shared_fx or fy or shared_fy, fy or shared_fy or fx or shared_fx
    if not (fx and fy):
        raise InputError(f"{where} has no focal length. Add 'fl_x' or 'camera_angle_x' to it or to the top level.")
    cx = width / 2 if given.cx is None else given.cx
    cy = height / 2 if given.cy is None else given.cy
    camera = Camera(width, height, fx, fy, cx, cy, _world_to_camera(where, frame.camera_to_world))
    return camera, PhotoFile(image, _lens(where, given, camera))


def _focal_lengths(given: _Intrinsics, width: int, height: int) -> tuple[float | None, float | None]:
    def from_angle(angle: float | None, side: int) -> float | None:
        return side / 2 / math.tan(angle / 2) if angle else None

    return given.fl_x or from_angle(given.camera_angle_x, width), given.fl_y or from_angle(given.camera_angle_y, height)


def _world_to_camera(where: str, camera_to_world: Float[np.ndarray, "rows 4"]) -> Float[np.ndarray, "4 4"]:
    if (pose := rigid_inverse(camera_to_world * _OPENGL_TO_OPENCV)) is None:
        raise InputError(
            f"{where} has a 'transform_matrix' that mirrors, shears or is transposed. "
            "Give the camera-to-world rotation and translation, row by row."
        )
    return pose


def _lens(where: str, given: _Intrinsics, camera: Camera) -> Lens | None:
    k1, k2, k3, k4, p1, p2 = given.distortion_params or (given.k1, given.k2, given.k3, given.k4, given.p1, given.p2)
    pinhole = (camera.fx, camera.fy, camera.cx, camera.cy)
    if given.is_fisheye or given.camera_model == "OPENCV_FISHEYE":
        return Lens("OPENCV_FISHEYE", camera.width, camera.height, (*pinhole, k1, k2, k3, k4))
    if k4:
        raise InputError(
            f"{where} has a 'k4', on whose meaning OpenCV and nerfstudio disagree. "
            "Set 'camera_model' to OPENCV_FISHEYE if the lens is a fisheye; otherwise undistort the images first."
        )
    if any((k1, k2, k3, p1, p2)):
        return Lens("FULL_OPENCV", camera.width, camera.height, (*pinhole, k1, k2, p1, p2, k3, 0, 0, 0))
    return None
