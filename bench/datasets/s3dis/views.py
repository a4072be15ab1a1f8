"""The posed images that 2D-3D-S adds to S3DIS's rooms."""

import glob
import json
from pathlib import Path

import numpy as np

from bench.datasets.scans.cameras import pinhole_camera
from bench.datasets.scans.files import reading
from bench.errors import InputError
from bench.scene.assemble import assemble_views
from bench.scene.camera import Camera
from bench.scene.photos import PhotoFile, image_size
from bench.scene.points import PointCloud
from bench.scene.view import View

# Area 5 was scanned in two parts, and its points are in the frame of the first.
_5B_TO_5A = np.array([[0, 1, 0, -4.09703582], [-1, 0, 0, 6.22617759], [0, 0, 1, 0], [0, 0, 0, 1]])
_DOORWAY_METRES = 1.0


def pose_files(root: Path, area: str, room: str) -> list[Path]:
    parts = [f"{area.lower()}{part}" for part in ("", "a", "b")]
    folders = [home / part / "data" / "pose" for home in (root, root / "2D-3D-S") for part in parts]
    return [path for folder in folders for path in folder.glob(f"camera_*_{glob.escape(room)}_frame_*pose.json")]


def read_views(poses: list[Path], room: PointCloud) -> tuple[View, ...]:
    shots = [_shot(path) for path in poses]
    positions = np.array([camera.position for camera, _ in shots])
    outside = np.abs(positions - positions.clip(room.positions.min(axis=0), room.positions.max(axis=0))).max(axis=1)
    if np.median(outside) > _DOORWAY_METRES:
        raise InputError(
            f"{poses[0]} and the room's other cameras stand about {np.median(outside):.1f} m outside its points. "
            "Use the rooms of Stanford3dDataset_v1.2 as they are released, neither moved nor aligned."
        )
    return assemble_views(poses[0].parent, shots[0][1].path.parent, shots)


def _shot(path: Path) -> tuple[Camera, PhotoFile]:
    data = path.parents[1]
    with reading(path, "a camera of 2D-3D-S"):
        fields = json.loads(path.read_bytes())
        intrinsics = np.array(fields["camera_k_matrix"], float).reshape(3, 3)
        world_to_camera = np.vstack([np.array(fields["camera_rt_matrix"], float).reshape(3, 4), [0, 0, 0, 1]])
        camera_to_world = np.linalg.inv(np.asarray_chkfinite(world_to_camera))
    if data.parent.name == "area_5b":
        camera_to_world = _5B_TO_5A @ camera_to_world
    image = data / "rgb" / f"{path.name.removesuffix('pose.json')}rgb.png"
    return pinhole_camera(str(image), image_size(image), intrinsics, camera_to_world), PhotoFile(image)
