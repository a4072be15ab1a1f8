"""S3DIS as raw rooms or in Pointcept's processed folders. A scene is named as in Pointcept: Area_5-office_1."""

from pathlib import Path
from typing import Literal

from natsort import natsorted
from pydantic import Field, PositiveInt

from bench.config import Config
from bench.datasets.dataset import PointTruth
from bench.datasets.s3dis.rooms import CLASS_NAMES, read_room
from bench.datasets.s3dis.views import pose_files, read_views
from bench.datasets.scans import pointcept
from bench.datasets.scans.files import first_existing
from bench.datasets.scans.normals import Normals, estimated_normals
from bench.datasets.scans.splits import ScanFolders
from bench.errors import InputError, abridged
from bench.scene.capture import Capture

HOW_TO_GET = (
    "S3DIS and its images, 2D-3D-S, are given out under a licence agreement, which is linked from "
    "https://github.com/alexsax/2D-3D-Semantics. Unpack Stanford3dDataset_v1.2.zip in datasets/s3dis, with the "
    "images' area_* folders in datasets/s3dis/2D-3D-S, or pass such a folder as --data. "
    "Pointcept's processed folders are read too."
)
AREAS = tuple(f"Area_{number}" for number in range(1, 7))
_ARCHIVES = ("Stanford3dDataset_v1.2", "Stanford3dDataset_v1.2_Aligned_Version")


class S3disConfig(Config):
    split: Literal["train", "val", "all"] = "val"
    """The held-out area (val), the five others (train), or every room in the folder."""
    area: int = Field(5, ge=1, le=len(AREAS))
    """The area that is held out."""
    frame_stride: PositiveInt = 1
    """Keep every n-th image."""


class S3dis:
    def __init__(self, root: Path, config: S3disConfig) -> None:
        self.root = root
        self.config = config
        home = first_existing(*(root / name for name in _ARCHIVES)) or root
        self._folders = ScanFolders(
            home, AREAS, _is_room, HOW_TO_GET, name_of=lambda room: f"{room.parent.name}-{room.name}"
        )

    def scene_names(self) -> list[str]:
        rooms = self._folders.by_name
        if self.config.split == "all":
            return list(rooms)
        held_out = AREAS[self.config.area - 1]
        areas = {held_out} if self.config.split == "val" else set(AREAS) - {held_out}
        if missing := sorted(areas - {room.parent.name for room in rooms.values()}):
            raise InputError(
                f"{self._folders.root} has no rooms of {abridged(missing)}, which the {self.config.split} split needs. "
                "Unpack them there, or set the split to 'all' to take every room."
            )
        return [name for name, room in rooms.items() if room.parent.name in areas]

    def capture(self, scene: str) -> Capture:
        room = self._folders[scene]
        is_processed = pointcept.is_processed(room)
        poses = natsorted(pose_files(self.root, room.parent.name, room.name), key=str)[:: self.config.frame_stride]
        if poses and (is_processed or room.resolve().parents[1].name.endswith("Aligned_Version")):
            raise InputError(
                f"{room} is aligned or processed, so it may be turned against the cameras in {poses[0].parent}. "
                "Use the raw rooms of Stanford3dDataset_v1.2 with the images, or move the images away."
            )
        points = pointcept.read_cloud(room) if is_processed else read_room(room).points
        return Capture(scene, read_views(poses, points) if poses else (), points, is_scan=True)

    def normals(self, scene: str) -> Normals:
        room = self._folders[scene]
        if pointcept.is_processed(room):
            return pointcept.read_normals(room)
        return estimated_normals(read_room(room).points.positions)

    def point_truth(self, scene: str) -> PointTruth:
        room = self._folders[scene]
        if pointcept.is_processed(room):
            labels, instances = pointcept.read_labels(room, "segment.npy", len(CLASS_NAMES))
            return PointTruth(labels[:, 0], CLASS_NAMES, instances)
        raw = read_room(room)
        return PointTruth(raw.classes, CLASS_NAMES, raw.instances)


def _is_room(folder: Path) -> bool:
    return pointcept.is_processed(folder) or (folder / "Annotations").is_dir()
