"""ScanNet in any of its layouts. Points, frames and truth are each taken from whichever files a scan has."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Int
from pydantic import PositiveInt

from bench.config import Config
from bench.datasets.dataset import PointTruth
from bench.datasets.scannet.classes import LABEL_TABLE, Benchmark, twenty_classes, two_hundred_classes
from bench.datasets.scannet.frames import read_frames
from bench.datasets.scannet.limited import read_labelled_vertices
from bench.datasets.scans import pointcept
from bench.datasets.scans.annotations import read_objects
from bench.datasets.scans.files import first_existing, read_list
from bench.datasets.scans.mesh import check_vertex_count
from bench.datasets.scans.normals import Normals, estimated_normals, mesh_normals
from bench.datasets.scans.splits import ScanFolders
from bench.errors import InputError, abridged
from bench.metrics.semantic import restricted
from bench.scene.capture import Capture
from bench.scene.ply import finite_columns, read_ply, read_points
from bench.scene.points import PointCloud

HOW_TO_GET = (
    "ScanNet is given out under its terms of use: sign the form linked from https://github.com/ScanNet/ScanNet and "
    "send it to scannet@googlegroups.com, who reply with a download script. Put scans/, "
    f"{LABEL_TABLE} and the lists scannetv2_train.txt and scannetv2_val.txt (in that repository's Tasks/Benchmark) "
    "in datasets/scannet, or pass their folder as --data. Pointcept's and OpenGaussian's folders are read too."
)
OPENGAUSSIAN_SCENES = tuple(f"scene{number:04}_00" for number in (0, 62, 70, 97, 140, 200, 347, 400, 590, 645))
VAL_SCANS = 312

_MESH = "_vh_clean_2.ply"
_LABELLED_MESH = "_vh_clean_2.labels.ply"
_SEGMENTS = "_vh_clean_2.0.010000.segs.json"
_OBJECTS = ".aggregation.json"

_Labels = tuple[Int[np.ndarray, "points"], Int[np.ndarray, "points"] | None]


class ScanNetConfig(Config):
    split: Literal["train", "val", "test", "opengaussian", "all"] = "val"
    """An official split, OpenGaussian's ten scenes, or every scan in the folder."""
    frame_stride: PositiveInt | None = None
    """Keep every n-th frame. Unset, it is 20 for frames at video rate and 1 for frames that are already thinned."""
    limited_reconstructions: PositiveInt | None = None
    """The data-efficient benchmark's percentage of training scans: 1, 5, 10 or 20."""
    limited_annotations: PositiveInt | None = None
    """The data-efficient benchmark's number of labelled points in a training scan: 20, 50, 100 or 200."""


class _Scans(ABC):
    """What the two benchmarks share."""

    def __init__(self, root: Path, config: ScanNetConfig) -> None:
        # Users point at scans/ as often as at the folder above it, where the lists and the table are.
        self.root = root.parent if root.name == "scans" else root
        self.config = config
        self._folders = ScanFolders(
            self.root, ["scans", "scans_test", "train", "val", "test", "."], _is_scan, HOW_TO_GET
        )

    @property
    @abstractmethod
    def benchmark(self) -> Benchmark: ...

    @property
    def hides_labels(self) -> bool:
        return self.config.split == "test"

    def scene_names(self) -> list[str]:
        split, percent = self.config.split, self.config.limited_reconstructions
        if split == "opengaussian":
            return list(OPENGAUSSIAN_SCENES)
        if split == "train" and percent:
            return read_list(self.root / "tasks" / "scenes" / f"{percent}.txt", f"{percent}% of the training scans")
        lists = {name: self._metadata(f"scannetv2_{name}.txt") for name in ("train", "val", "test")}
        return self._folders.of_split(split, lists, VAL_SCANS)

    def capture(self, scene: str) -> Capture:
        scan = self._folders[scene]
        points = _read_points(scan)
        views, dropped = read_frames(scan, self.root, self.config.frame_stride)
        return Capture(scene, views, points, is_scan=True, dropped_views=dropped)

    def normals(self, scene: str) -> Normals:
        scan = self._folders[scene]
        if _file(scan, _MESH).exists():
            return mesh_normals(_file(scan, _MESH))
        if pointcept.is_processed(scan):
            return pointcept.read_normals(scan)
        return estimated_normals(_read_points(scan).positions)

    def point_truth(self, scene: str) -> PointTruth:
        classes, instances = self._read_labels(self._folders[scene])
        if self.config.split == "train" and self.config.limited_annotations:
            hidden = self._unlabelled(scene, len(classes))
            classes = np.where(hidden, -1, classes)
            instances = None if instances is None else np.where(hidden, -1, instances)
        return self.benchmark.truth(classes, instances)

    def blank_truth(self, scene: str) -> PointTruth:
        return self.benchmark.truth(np.full(len(_read_points(self._folders[scene])), -1), None)

    def _read_labels(self, scan: Path) -> _Labels:
        classes = len(self.benchmark.ids)
        if (scan / f"segment{classes}.npy").exists():
            labels, instances = pointcept.read_labels(scan, f"segment{classes}.npy", classes)
            return labels[:, 0], instances
        has_objects = _file(scan, _OBJECTS).exists()
        has_vertex_labels = self.benchmark.id_column == "nyu40id" and _file(scan, _LABELLED_MESH).exists()
        if has_objects and _file(scan, _SEGMENTS).exists() and self._metadata(LABEL_TABLE).exists():
            return self._labels_of_objects(scan)
        if has_vertex_labels:
            return restricted(_read_vertex_labels(scan), self.benchmark.ids), None
        if has_objects:
            return self._labels_of_objects(scan)  # Its error names the file that is missing.
        raise InputError(
            f"{scan} has no labels for {classes} classes. It needs {scan.name}{_OBJECTS} and {scan.name}{_SEGMENTS}, "
            f"or Pointcept's segment{classes}.npy. The labels of test scans are not public."
        )

    def _labels_of_objects(self, scan: Path) -> _Labels:
        count, objects = read_objects(_file(scan, _SEGMENTS), _file(scan, _OBJECTS))
        check_vertex_count(_file(scan, _MESH), _file(scan, _SEGMENTS), count)
        if unknown := sorted({label for label, _ in objects} - self._label_ids.keys()):
            raise InputError(
                f"{self._metadata(LABEL_TABLE)} has no raw_category {abridged(map(repr, unknown))}, which "
                f"{_file(scan, _OBJECTS).name} uses. Use the whole table of ScanNet v2."
            )
        instances = np.full(count, -1)
        for index, (_, vertices) in enumerate(objects):
            instances[vertices] = index
        ids = np.array([*(self._label_ids[label] for label, _ in objects), -1])
        return restricted(ids, self.benchmark.ids)[instances], instances

    def _unlabelled(self, scene: str, count: int) -> np.ndarray:
        kept = self._labelled_vertices.get(scene)
        if kept is None or not ((kept >= 0) & (kept < count)).all():
            raise InputError(
                f"{self._annotations_file} lacks {scene}, or names vertices beyond its {count}. "
                "Use the benchmark's own file, with the training scans of ScanNet v2."
            )
        return ~np.isin(np.arange(count), kept)

    def _metadata(self, name: str) -> Path:
        return first_existing(self.root / name, self.root / "meta_data" / name) or self.root / name

    @cached_property
    def _label_ids(self) -> dict[str, int]:
        return self.benchmark.read_label_table(self._metadata(LABEL_TABLE))

    @property
    def _annotations_file(self) -> Path:
        return self.root / "tasks" / "points" / f"points{self.config.limited_annotations}"

    @cached_property
    def _labelled_vertices(self) -> dict[str, Int[np.ndarray, "labelled"]]:
        return read_labelled_vertices(self._annotations_file)


class ScanNet(_Scans):
    """The benchmark of 20 classes."""

    @property
    def benchmark(self) -> Benchmark:
        return twenty_classes()


class ScanNet200(_Scans):
    """The same scans with 200 classes, grouped by frequency into head, common and tail."""

    @property
    def benchmark(self) -> Benchmark:
        return two_hundred_classes()


def _file(scan: Path, ending: str) -> Path:
    return scan / f"{scan.name}{ending}"


def _is_scan(folder: Path) -> bool:
    endings = (_MESH, _LABELLED_MESH, _OBJECTS, ".sens")
    return pointcept.is_processed(folder) or any(_file(folder, ending).exists() for ending in endings)


def _read_points(scan: Path) -> PointCloud:
    if _file(scan, _MESH).exists():
        return read_points(_file(scan, _MESH), triangles=True)
    if pointcept.is_processed(scan):
        return pointcept.read_cloud(scan)
    if (scan / "points3d.ply").exists():
        return read_points(scan / "points3d.ply")
    # The labelled mesh has the same vertices, but its colours spell out the truth.
    raise InputError(f"{_file(scan, _MESH)} is missing. Download it: its vertices are the points that are scored.")


def _read_vertex_labels(scan: Path) -> Int[np.ndarray, "points"]:
    path = _file(scan, _LABELLED_MESH)
    ids = finite_columns(path, read_ply(path, triangles=True)["vertex"], ["label"])[:, 0].astype(np.int64)
    check_vertex_count(first_existing(_file(scan, _MESH)) or scan / "points3d.ply", path, len(ids))
    return ids
