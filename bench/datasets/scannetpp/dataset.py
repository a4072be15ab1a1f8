"""ScanNet++ as it is released, or in Pointcept's processed folders."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Int
from pydantic import PositiveInt

from bench.config import Config
from bench.datasets.dataset import PointTruth
from bench.datasets.scannetpp.labels import Benchmark, label_vertices
from bench.datasets.scans import pointcept
from bench.datasets.scans.annotations import read_objects
from bench.datasets.scans.files import first_existing, reading
from bench.datasets.scans.mesh import check_vertex_count
from bench.datasets.scans.normals import Normals, mesh_normals
from bench.datasets.scans.splits import ScanFolders
from bench.errors import InputError
from bench.scene.capture import Capture
from bench.scene.ply import read_points
from bench.scene.points import PointCloud

HOW_TO_GET = (
    "ScanNet++ is given out under its terms of use: apply at https://scannetpp.mlsg.cit.tum.de/scannetpp/. "
    "Put its data/, metadata/ and splits/ in datasets/scannetpp, or pass their folder as --data. "
    "Pointcept's processed folders are read too."
)
VAL_SCANS = 50

_MESH = "scans/mesh_aligned_0.05.ply"
_MASK = "scans/mesh_aligned_0.05_mask.txt"
_SEGMENTS = "scans/segments.json"
_OBJECTS = "scans/segments_anno.json"
_LISTS = {"train": "nvs_sem_train.txt", "val": "nvs_sem_val.txt", "test": "sem_test.txt"}


class ScanNetPPConfig(Config):
    split: Literal["train", "val", "test", "all"] = "val"
    """An official split, or every scan in the folder."""
    camera: Literal["dslr", "iphone"] = "dslr"
    """Whose images are the views."""
    frame_stride: PositiveInt = 1
    """Keep every n-th of the posed images, which are already far fewer than a video's frames."""


class ScanNetPP:
    def __init__(self, root: Path, config: ScanNetPPConfig) -> None:
        self.root = root
        self.config = config
        self._folders = ScanFolders(root, ["data", "train", "val", "test", "."], _is_scan, HOW_TO_GET)
        self._metadata = root / "metadata" / "semantic_benchmark"

    @cached_property
    def benchmark(self) -> Benchmark:
        """The release's own classes. Processed folders come without them, and get the list that Pointcept uses."""
        return Benchmark.read(self._metadata if self._metadata.is_dir() else Path(__file__).parent)

    @property
    def hides_labels(self) -> bool:
        return self.config.split == "test"

    def scene_names(self) -> list[str]:
        lists = {split: self.root / "splits" / name for split, name in _LISTS.items()}
        return self._folders.of_split(self.config.split, lists, VAL_SCANS)

    def capture(self, scene: str) -> Capture:
        scan = self._folders[scene]
        capture = Capture(scene, (), _read_points(scan), is_scan=True)
        if (images := _image_folder(scan / self.config.camera)) is None:
            return capture
        # Imported here so that scoring does not wait for pycolmap.
        from bench.scene.colmap import read_colmap

        # The nerfstudio files beside the COLMAP model are not in the mesh's frame.
        cameras = images.parent / "colmap" / "cameras.txt"
        return replace(capture, views=read_colmap(images.parent, cameras, images.name, self.config.frame_stride).views)

    def normals(self, scene: str) -> Normals:
        scan = self._folders[scene]
        return pointcept.read_normals(scan) if pointcept.is_processed(scan) else mesh_normals(scan / _MESH)

    def point_truth(self, scene: str) -> PointTruth:
        scan, names = self._folders[scene], self.benchmark.names
        if pointcept.is_processed(scan):
            all_classes, instances = pointcept.read_labels(scan, "segment.npy", len(names))
            classes = all_classes[:, 0]
        else:
            count, objects = read_objects(scan / _SEGMENTS, scan / _OBJECTS)
            check_vertex_count(scan / _MESH, scan / _SEGMENTS, count)
            all_classes, classes, instances = label_vertices(count, objects, self._label_map)
        masked = _read_masked(scan / _MASK, len(classes)) if (scan / _MASK).exists() else None
        return PointTruth(classes, names, instances, stuff=self.benchmark.stuff, all_classes=all_classes, masked=masked)

    def blank_truth(self, scene: str) -> PointTruth:
        blank = np.full((len(_read_points(self._folders[scene])), 1), -1)
        return PointTruth(blank[:, 0], self.benchmark.names, stuff=self.benchmark.stuff, all_classes=blank)

    @cached_property
    def _label_map(self) -> dict[str, int]:
        return self.benchmark.read_label_map(self._metadata / "map_benchmark.csv")


def _is_scan(folder: Path) -> bool:
    return pointcept.is_processed(folder) or (folder / _MESH).exists() or (folder / _OBJECTS).exists()


def _read_points(scan: Path) -> PointCloud:
    return pointcept.read_cloud(scan) if pointcept.is_processed(scan) else read_points(scan / _MESH, triangles=True)


def _image_folder(camera: Path) -> Path | None:
    """The images that the camera's COLMAP model describes; None if the scan has none from this camera."""
    if images := first_existing(camera / "resized_images", camera / "rgb"):
        return images
    if video := first_existing(camera / "rgb.mkv", camera / "rgb.mp4"):
        raise InputError(
            f"The frames of {video} have not been extracted. "
            f"Run the ScanNet++ toolkit's iphone.prepare_iphone_data, which writes them to {camera / 'rgb'}."
        )
    if (camera / "resized_undistorted_images").exists():
        raise InputError(f"{camera / 'resized_images'} is missing. Download it: the COLMAP model describes its images.")
    return None


def _read_masked(path: Path, count: int) -> Int[np.ndarray, "masked"]:
    with reading(path, "the indices of the vertices that are not scored"):
        masked = np.array(path.read_text(encoding="utf-8-sig").split(), np.int64)
        if ((masked < 0) | (masked >= count)).any():
            raise ValueError(f"they run from {masked.min()} to {masked.max()}, but the scan has {count} vertices")
    return masked
