"""A contact sheet of a selection, drawn from the Gaussians."""

from pathlib import Path

import numpy as np
import torch

from bench.methods.method import Selection
from bench.pictures.sheets import PANEL_SIDE, save_sheet
from bench.runs.saved import SavedScene
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.scene.view import Image, evenly_spaced
from bench.splat.render import render

_VIEWS = 4


def draw_preview(path: Path, scene: SavedScene, selection: Selection, text: str) -> None:
    """The scene, the selection and the rest, from views that face the selection."""
    chosen = torch.from_numpy(selection)
    selected, rest = scene.gaussians[chosen], scene.gaussians[~chosen]
    shares = {name: camera.project(selected.means.numpy())[2].mean() for name, camera in scene.cameras.items()}
    facing = [name for name, share in shares.items() if share >= max(shares.values()) / 2]
    cameras = {name: scene.cameras[name].within(PANEL_SIDE) for name in evenly_spaced(facing, _VIEWS)}
    parts = (("", scene.gaussians), ("selected", selected), ("without it", rest))
    rows = [[(title or name, _on_white(part, camera)) for name, camera in cameras.items()] for title, part in parts]
    save_sheet(path, rows, f'"{text}"')


def _on_white(gaussians: Gaussians, camera: Camera) -> Image:
    rendering = render(gaussians, camera)
    planes = (rendering.image + 1 - rendering.alpha).clip(0, 1) * 255
    return np.ascontiguousarray(planes.permute(1, 2, 0).numpy(), np.uint8)
