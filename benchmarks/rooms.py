"""An empty room with patterned walls, as a scan of any size that needs no files."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.points import PointCloud
from bench.scene.view import View

WIDTH, HEIGHT, FOCAL = 640, 480, 578
WAVES = np.array([[23, 5, 11], [7, 29, 3], [13, 2, 37]], np.float32)


@dataclass(frozen=True, eq=False)
class Pixels:
    image: np.ndarray

    def read(self):
        return self.image


def room_scan(size, points, views):
    """A capture of a room of this size in metres, and its points' normals."""
    rng, size = np.random.default_rng(0), np.array(size)
    areas = size.prod() / size
    axes, sides = rng.choice(3, points, p=areas / areas.sum()), rng.integers(2, size=points)
    positions = rng.random((points, 3))
    positions[np.arange(points), axes] = sides
    positions *= size
    normals = np.eye(3, dtype=np.float32)[axes] * np.float32(1 - 2 * sides[:, None])
    cameras = [_camera(size, rng) for _ in range(views)]
    photographed = tuple(View(str(i), camera, _photograph(size, camera)) for i, camera in enumerate(cameras))
    return Capture("room", photographed, PointCloud(positions, _colours(positions)), is_scan=True), normals


def _camera(size, rng):
    """Near the middle, upright, and looking any way round."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("zx", [rng.uniform(0, 360), rng.uniform(60, 130)], degrees=True).as_matrix()
    pose[:3, 3] = -pose[:3, :3] @ (size * rng.uniform(0.3, 0.7, 3))
    return Camera(WIDTH, HEIGHT, FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2, pose)


def _photograph(size, camera):
    rays = camera.rays(np.indices((HEIGHT, WIDTH))[::-1].transpose(1, 2, 0) + 0.5)
    depths = ((size * (rays > 0) - camera.position) / rays).min(axis=2, keepdims=True)
    return Pixels(_colours(camera.position + depths * rays))


def _colours(positions):
    return (128 + 100 * np.sin(positions.astype(np.float32) @ WAVES)).astype(np.uint8)
