"""Pictures of what each stage made of a scene."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bench.config import SCALES
from bench.methods.method import Illustrates
from bench.pictures.colours import cluster_colours, feature_colours
from bench.pictures.sheets import PANEL_SIDE, Panel, save_sheet
from bench.priors.source import SegmentedView
from bench.protocols.subject import Subject
from bench.runs.record import scene_folder
from bench.scene.view import Image, View, evenly_spaced
from bench.splat.render import render

_VIEWS = 3


def illustrate(
    scene: str, subject: Subject, held_out: Sequence[View], segmented: Sequence[SegmentedView], run_folder: Path
) -> None:
    folder = scene_folder(run_folder, scene)
    views = evenly_spaced(held_out or list(subject.views.values()), _VIEWS)
    cameras = [view.camera.within(PANEL_SIDE) for view in views]
    photos = [(view.name, view.image(camera)) for view, camera in zip(views, cameras, strict=True)]
    drawn = [("Gaussians", _image(render(subject.gaussians, camera).image.cpu().numpy())) for camera in cameras]
    save_sheet(folder / "geometry.jpg", [photos, drawn], "Withheld views" if held_out else "Fitted views")
    if segmented:
        save_sheet(folder / "masks.jpg", [_mask_panels(view) for view in evenly_spaced(segmented, _VIEWS)])

    illustrations = subject.model.illustrations() if isinstance(subject.model, Illustrates) else {}
    for name, dimensions, paint in (("features", 2, feature_colours), ("clusters", 1, cluster_colours)):
        painted = {title: paint(values) for title, values in illustrations.items() if values.ndim == dimensions}
        if painted:
            rows = [
                [(t, _image(subject.blended(colours, camera))) for t, colours in painted.items()] for camera in cameras
            ]
            save_sheet(folder / f"{name}.jpg", [[photo, *row] for photo, row in zip(photos, rows, strict=True)])


def _mask_panels(segmented: SegmentedView) -> list[Panel]:
    masks, camera = segmented.masks()
    levels = (_image(np.moveaxis(cluster_colours(labels), -1, 0)) for labels in masks.labels)
    return [(segmented.view.name, segmented.view.image(camera)), *zip(SCALES, levels, strict=True)]


def _image(planes: Float[np.ndarray, "3 height width"]) -> Image:
    return np.ascontiguousarray(np.moveaxis(planes.clip(0, 1) * 255, 0, -1), np.uint8)
