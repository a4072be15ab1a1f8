import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from bench.datasets.dataset import HasNormals
from bench.datasets.s3dis.dataset import S3dis, S3disConfig
from bench.datasets.scannet.dataset import ScanNet, ScanNetConfig
from bench.datasets.scannetpp.dataset import ScanNetPP, ScanNetPPConfig
from bench.datasets.scans.normals import estimated_normals, mesh_normals
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.errors import InputError


def write_mesh(path, faces, text=False):
    corners = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 3), (9, 9, 9)]
    vertices = PlyElement.describe(np.array(corners, [(axis, "f4") for axis in "xyz"]), "vertex")
    table = np.array([(face,) for face in faces], [("vertex_indices", "i4", 3)])
    PlyData([vertices, PlyElement.describe(table, "face")], text=text).write(path)
    return path


@pytest.mark.parametrize("text", [False, True])
def test_faces_count_by_their_area(tmp_path, text):
    shared = np.array([3, 0, 1]) / np.sqrt(10)
    normals = mesh_normals(write_mesh(tmp_path / "mesh.ply", [(0, 1, 2), (0, 2, 3)], text))
    np.testing.assert_allclose(normals, [shared, (0, 0, 1), shared, (1, 0, 0), (0, 0, 0)], atol=1e-6)


def test_faces_of_another_mesh_are_refused(tmp_path):
    with pytest.raises(InputError, match="not triangles of its 5 vertices"):
        mesh_normals(write_mesh(tmp_path / "mesh.ply", [(0, 1, 5)]))


def test_estimates_on_a_sphere_point_inwards():
    directions = np.random.default_rng(0).normal(size=(2000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    assert np.vecdot(estimated_normals(directions + 100), directions).max() < -0.98


@pytest.mark.parametrize(
    ("kind", "config", "folder"),
    [(ScanNet, ScanNetConfig, "val/a"), (ScanNetPP, ScanNetPPConfig, "val/a"), (S3dis, S3disConfig, "Area_5/a")],
)
def test_processed_folders_give_their_normals_or_estimates(tmp_path, kind, config, folder):
    scan = tmp_path / folder
    scan.mkdir(parents=True)
    floor = np.random.default_rng(0).random((30, 3)) * (1, 1, 0)
    np.save(scan / "coord.npy", floor)
    np.save(scan / "color.npy", floor)
    dataset = kind(tmp_path, config())
    (scene,) = dataset.scene_names()
    assert isinstance(dataset, HasNormals)
    assert abs(dataset.normals(scene)[:, 2]) == pytest.approx(1)
    np.save(scan / "normal.npy", floor)
    np.testing.assert_allclose(dataset.normals(scene), floor, rtol=1e-6)
    np.save(scan / "normal.npy", floor[1:])
    with pytest.raises(InputError, match=r"normal\.npy"):
        dataset.normals(scene)


def test_a_rooms_floor_faces_up(sample_data):
    rooms = ScanNet(sample_data / "rooms", ScanNetConfig())
    scene = rooms.scene_names()[0]
    assert np.median(rooms.normals(scene)[rooms.point_truth(scene).classes == 1, 2]) > 0.95


def test_synthetic_normals_are_those_of_the_points():
    dataset = Synthetic(SyntheticConfig())
    normals = dataset.normals("scene0")
    assert (normals[dataset.point_truth("scene0").classes == 0] == (0, 0, 1)).all()
    assert np.median(abs(np.vecdot(normals, estimated_normals(dataset.capture("scene0").points.positions)))) > 0.98


def test_synthetic_train_scenes_are_not_val_scenes():
    splits = [Synthetic(SyntheticConfig(size="tiny", scenes=2, train_scenes=3, split=s)) for s in ("train", "val")]
    assert len({split.capture(name).fingerprint() for split in splits for name in split.scene_names()}) == 5
