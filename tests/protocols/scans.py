"""The golden scans, in the layouts of the datasets that they stand for."""

import json
from pathlib import Path

import numpy as np

import bench.datasets.scannetpp
from tests.datasets.scan_files import write, write_objects

GOLDEN = Path(__file__).parents[1] / "golden"
SCANNET = GOLDEN / "scannet" / "data"
SCENES = ["scene9000_00", "scene9001_00", "scene9002_01"]


def expected(dataset):
    return json.loads((GOLDEN / dataset / "expected.json").read_bytes())


def true_classes(scene):
    return np.load(SCANNET / "val" / scene / "segment20.npy")


def write_scannetpp(root, scene, objects, points, masked):
    """`objects` holds the class index and the vertices of each."""
    metadata, scans = root / "metadata" / "semantic_benchmark", root / "data" / scene / "scans"
    for name in ("top100.txt", "top100_instance.txt"):
        write(metadata / name, Path(bench.datasets.scannetpp.__file__).with_name(name).read_bytes())
    names = (metadata / "top100.txt").read_text().splitlines()
    write(metadata / "map_benchmark.csv", "class,semantic_map_to\n" + "".join(f"{name},\n" for name in names))
    labelled = [(names[label], list(map(int, vertices))) for label, vertices in objects]
    write_objects(scans / "segments.json", scans / "segments_anno.json", list(range(points)), labelled)
    write(scans / "mesh_aligned_0.05_mask.txt", "\n".join(map(str, masked)))


def write_golden_scannetpp(root):
    """The truth in root/data, as an object for each class in each slot, and the submission in root/predictions."""
    (root / "predictions").mkdir()
    with np.load(GOLDEN / "scannetpp" / "arrays.npz") as arrays:
        for scene in ("scene0", "scene1", "scene2"):
            truth = arrays[f"{scene}_gt"]
            objects = [(c, np.flatnonzero(slot == c)) for slot in truth.T for c in np.unique(slot[slot >= 0])]
            write_scannetpp(root / "data", scene, objects, len(truth), arrays[f"{scene}_masked"])
            np.savetxt(root / "predictions" / f"{scene}.txt", arrays[f"{scene}_pred"], "%d", ",")
