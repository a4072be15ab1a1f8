"""The views of either camera, posed by COLMAP. The nerfstudio files beside its model are not in the mesh's frame."""

from pathlib import Path

import numpy as np
from natsort import natsorted

from bench.scene.assemble import assemble_views
from bench.scene.camera import Camera
from bench.scene.colmap_files import load_model
from bench.scene.lens import Lens
from bench.scene.photos import PhotoFile
from bench.scene.view import View


def read_views(model_folder: Path, images: Path, stride: int) -> tuple[View, ...]:
    model = load_model(model_folder / "cameras.txt")
    shots = []
    for image in natsorted(model.images.values(), key=lambda image: image.name)[::stride]:
        width, height = image.camera.width, image.camera.height
        (fx, _, cx), (_, fy, cy), _ = image.camera.calibration_matrix().tolist()
        pose = np.vstack([image.cam_from_world().matrix(), [0, 0, 0, 1]])
        lens = Lens(image.camera.model.name, width, height, tuple(image.camera.params.tolist()))
        shots.append((Camera(width, height, fx, fy, cx, cy, pose), PhotoFile(images / image.name, lens)))
    return assemble_views(model_folder / "images.txt", images, shots)
