"""A small sound file of every kind that users give, each with the call that reads it. Nothing here imports torch."""

import json
import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pycolmap

from bench.datasets.dataset import PointTruth
from bench.datasets.lerf_labels import read_labels as read_polygons
from bench.datasets.s3dis.dataset import S3dis, S3disConfig
from bench.datasets.scannet.classes import twenty_classes
from bench.datasets.scannet.dataset import ScanNet, ScanNetConfig
from bench.datasets.scannet.limited import read_labelled_vertices
from bench.datasets.scannet.sens import read_recording
from bench.datasets.scannetpp.dataset import ScanNetPP, ScanNetPPConfig
from bench.datasets.scans.normals import mesh_normals
from bench.protocols.files.folder import Predictions
from bench.protocols.files.instances import read_instances
from bench.protocols.files.labels import read_labels
from bench.protocols.files.masks import MaskFiles
from bench.protocols.files.opengaussian import TextFeatures
from bench.runs.record import Record
from bench.scene.ply import read_points
from bench.scene.read import read_capture
from bench.studies.archive import load_records, pack_records
from bench.studies.study import load_study
from tests.datasets import scan_files as files
from tests.datasets.scan_files import image, rows, walk, write

SCAN = "scene0001_00"
RECORD = Record(method="treegs", dataset="synthetic", protocol="lerf-3d", scale="whole", protocol_version=1)
ASCII_PLY = (
    "ply\nformat ascii 1.0\ncomment by hand\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 1\nproperty list uint int vertex_indices\nend_header\n0.5 0 -1.25\n1 2 3\n4 5.5 6\n3 0 1 2\n"
)
STUDY = (
    'title = "Café"\nmethod = "treegs"\nseeds = 2\nreference = "with"\n\n[rows.with]\n\n'
    '[rows.without]\nscale = "part"\nset = { "method.csd" = false }\n'
)


class Sample(NamedTuple):
    path: Path
    read: Callable[[], object]


def write_samples(root):
    """By each file's path under `root`."""
    samples = {}
    for writer in (_colmap, _transforms, _scannet, _scannetpp, _s3dis, _predictions, _loose):
        for read, paths in writer(root / writer.__name__[1:]):
            samples |= {path.relative_to(root).as_posix(): Sample(path, read) for path in paths}
    return samples


def _written(folder, contents):
    for name, content in contents.items():
        write(folder / name, content if isinstance(content, str | bytes) else json.dumps(content, indent=1))
    return [folder / name for name in contents]


def _colmap(root):
    model = {
        "cameras.txt": "# Number of cameras: 2\n1 PINHOLE 32 24 30.5 31 16 12\n2 SIMPLE_RADIAL 32 24 30 16 12 -0.1\n",
        "images.txt": "# Two lines each\n1 1 0 0 0 0.5 0 4 1 a.png\n8 6 5 3.5 2 -1\n2 0 1 0 0 1 2 -3 2 café.png\n\n",
        "points3D.txt": "# Points\n9 1.5 2 -3 10 20 30 -1\n5 0 0 0.25 255 0 0 0.5 1 0\n",
    }
    for kind in ("text", "binary"):
        _written(root / kind / "images", dict.fromkeys(["a.png", "café.png"], image(9, "PNG")))
    yield lambda: read_capture(root / "text"), _written(root / "text" / "sparse", model)
    (root / "binary" / "sparse").mkdir()
    pycolmap.Reconstruction(root / "text" / "sparse").write_binary(root / "binary" / "sparse")
    binaries = [(root / "binary" / "sparse" / name).with_suffix(".bin") for name in model]
    yield lambda: read_capture(root / "binary"), binaries


def _transforms(root):
    poses = dict(zip(["a.png", "é b.jpg"], walk(2).round(6).tolist(), strict=True))
    frames = [{"file_path": f"images/{name}", "transform_matrix": pose} for name, pose in poses.items()]
    lens = {"camera_model": "OPENCV", "w": 32, "h": 24, "fl_x": 30.5, "fl_y": 31, "cx": 15.5, "cy": 11, "k1": -0.1}
    contents = {
        "transforms.json": lens | {"ply_file_path": "points.ply", "frames": frames},
        "points.ply": ASCII_PLY,
        "images/a.png": image(9, "PNG"),
        "images/é b.jpg": image(9),
    }

    def read():
        capture = read_capture(root)
        return capture, [view.image() for view in capture.views]

    yield read, _written(root, contents)


def _scannet(root):
    scan = f"scans/{SCAN}"
    groups = [{"id": 0, "label": "wall", "segments": [70, 5]}, {"id": 1, "label": "office chair", "segments": [3]}]
    contents = {
        "scannetv2_val.txt": f"{SCAN}\nscene0002_00\nscene0003_01\n",
        "scannetv2-labels.combined.tsv": "id\traw_category\tnyu40id\n1\twall\t1\n10\toffice chair\t5\n1163\tcafé\t40\n",
        f"{scan}/{SCAN}.aggregation.json": {"sceneId": SCAN, "segGroups": groups},
        f"{scan}/{SCAN}_vh_clean_2.0.010000.segs.json": {"sceneId": SCAN, "segIndices": [70, 70, 5, 3, 3, 8, 8, 9]},
        f"{scan}/pose/0.txt": rows(walk(1)[0]),
        f"{scan}/intrinsic/intrinsic_color.txt": rows(files.INTRINSICS),
    }
    write(root / scan / "color" / "0.jpg", image(9))
    files.write_mesh(mesh := root / scan / f"{SCAN}_vh_clean_2.ply")
    yield lambda: _scan(ScanNet(root, ScanNetConfig()), SCAN), _written(root, contents)
    yield lambda: (read_points(mesh), mesh_normals(mesh)), [mesh]
    files.write_processed(processed := root / "processed" / "val" / SCAN, segment20=range(8), instance=range(8))
    yield lambda: _scan(ScanNet(root / "processed", ScanNetConfig()), SCAN), sorted(processed.iterdir())


def _scannetpp(root):
    metadata, scans = "metadata/semantic_benchmark", "data/0a1b/scans"
    groups = [{"label": "books", "segments": [1, 2]}, {"label": "light switch", "segments": [2, 3, 4]}]
    contents = {
        "splits/nvs_sem_val.txt": "0a1b\n3e45\n0123\n",
        f"{metadata}/top100.txt": "wall\nbook\nlight switch\n",
        f"{metadata}/top100_instance.txt": "book\nlight switch\n",
        f"{metadata}/map_benchmark.csv": "class,semantic_map_to,count\nbooks,book,12\nlight switch,,3\ncat,None,1\n",
        f"{scans}/segments.json": {"segIndices": list(range(8))},
        f"{scans}/segments_anno.json": {"segGroups": groups},
        f"{scans}/mesh_aligned_0.05_mask.txt": "2\n5\n7\n",
    }
    files.write_mesh(root / scans / "mesh_aligned_0.05.ply")
    yield lambda: _scan(ScanNetPP(root, ScanNetPPConfig()), "0a1b"), _written(root, contents)


def _s3dis(root):
    view = "camera_a_office_1_frame_0_domain_"
    pose = {"camera_k_matrix": files.INTRINSICS[:3, :3].tolist(), "camera_rt_matrix": np.eye(3, 4).tolist()}
    contents = {
        "Area_5/office_1/Annotations/chair_1.txt": "0.5 -0.25 0 1 2 3\n1.125 2 3 255 8 9\n-1 1 1 0 0 0\n",
        f"area_5a/data/pose/{view}pose.json": pose,
    }
    write(root / "area_5a" / "data" / "rgb" / f"{view}rgb.png", image(9, "PNG"))
    yield lambda: _scan(S3dis(root, S3disConfig()), "Area_5-office_1"), _written(root, contents)


def _scan(dataset, scene):
    return dataset.scene_names(), dataset.capture(scene), dataset.point_truth(scene)


def _predictions(root):
    ids = twenty_classes().truth(np.zeros(4, int), None)
    indices = PointTruth(ids.classes, ids.class_names)
    ranked = replace(indices, all_classes=np.zeros((4, 3), int))

    def opened():
        return Predictions(root, lambda text: TextFeatures(root / "texts.json").embed_text(text), is_one_scene=False)

    def labels(scene, truth):
        return lambda: read_labels(opened(), scene, truth, {0: "wall", 1: "floor"})

    yield labels("ids", ids), _written(root, {"ids.txt": "1\n39\n0\n24\n"})
    yield labels("best", ranked), _written(root, {"best.txt": "1\n19\n0\n4\n"})
    yield labels("three", ranked), _written(root, {"three.txt": "1,2,3\n19,0,4\n0,5,6\n7,8,9\n"})
    np.save(root / "array_pred.npy", np.arange(4))
    yield labels("array", indices), [root / "array_pred.npy"]
    (root / "clusters").mkdir()
    clusters = root / "clusters" / "cluster_lang.npz"
    np.savez_compressed(clusters, leaf_feat=np.eye(2), occu_count=[3, 3], leaf_ind=[0, 1, 1, 2])
    yield labels("clusters", ids), [clusters, *_written(root, {"texts.json": {"wall": [1, 0.5], "floor": [0, 1]}})]
    contents = {
        "objects.txt": "masks/a.txt 3 0.95\nmasks/b.json 39 0.5\n",
        "masks/a.txt": "0\n1\n1\n0\n",
        "masks/b.json": {"length": 4, "counts": "1 1 3 2"},
    }
    yield lambda: list(read_instances(opened(), "objects", ids)), _written(root, contents)
    shapes = {("frame", "mug"): (files.HEIGHT, files.WIDTH)}
    yield lambda: dict(MaskFiles(opened(), root, shapes)), _written(root, {"frame/mug.png": image(99, "PNG")})


def _loose(root):
    mug = {"category": "café mug", "segmentation": [[1.5, 2], [9, 2], [5, 8]], "bbox": [1, 2, 9, 8], "note": "part"}
    plate = {"category": "plate", "segmentation": [[0, 0], [4, 0], [4, 4]], "note": "whole"}
    labels = {"info": {"width": 12, "height": 10}, "objects": [mug, plate]}
    yield lambda: read_polygons(root / "frame.json"), _written(root, {"frame.json": labels})
    yield lambda: load_study(root / "study.toml"), _written(root, {"study.toml": STUDY})
    recording = _written(root, {"scan.sens": files.sens(walk(2))})
    yield lambda: [photo.read() for photo in read_recording(*recording).photos], recording
    parts = (0, 1001, {}, {SCAN: [3, 0], "scene0002_00": np.array([4, 7])}, [])
    points = _written(root, {"points20": b"".join(pickle.dumps(part, protocol=2) for part in parts)})
    yield lambda: read_labelled_vertices(*points), points
    yield lambda: load_records(root / "run"), _written(root, {"run/record.json": RECORD.model_dump_json(indent=1)})
    pack_records([RECORD], root / "pack" / "records.jsonl.xz")
    yield lambda: load_records(root / "pack"), [root / "pack" / "records.jsonl.xz"]
