"""Labelled points, drawn from a scan's own cameras and from above."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from jaxtyping import Float, Int, UInt8
from PIL import ImageDraw, ImageFont

from bench.pictures.colours import cluster_colours
from bench.pictures.sheets import PANEL_SIDE, Panel, save_sheet
from bench.scene.camera import Camera
from bench.scene.view import Image, View, evenly_spaced

Positions = Float[np.ndarray, "points 3"]
Shown = Int[np.ndarray, "height width"]
"""The point that each pixel shows, or -1."""

_GREY, _WHITE = 90, 255
_MAX_RADIUS = 12  # pixels
_BELOW_CEILING = 0.8
_KEY_LINE = 20  # pixels
_KEY_CLASSES = 24


def save_labelled_points(
    path: Path,
    positions: Positions,
    labels: Mapping[str, Int[np.ndarray, "points"]],
    views: Sequence[View],
    names: Sequence[str] = (),
) -> None:
    """A column for each set of `labels`, in which -1 is grey. With `names`, a key to the commonest labels."""
    colours = {title: _colours(values) for title, values in labels.items()}
    spacing = _spacing(positions)

    def panels(shown: Shown, where: str = "") -> list[Panel]:
        return [
            (title + where, np.vstack([rgb, np.full(3, _WHITE, np.uint8)])[shown]) for title, rgb in colours.items()
        ]

    rows, size = [], (PANEL_SIDE, PANEL_SIDE)
    for view in evenly_spaced(views, 2):
        camera = view.camera.within(PANEL_SIDE)
        size = camera.width, camera.height
        rows.append([(view.name, view.image(camera)), *panels(nearest_points(positions, camera, spacing))])
    above = _from_above(positions, [view.camera for view in views], *size, spacing)
    key = _key(np.concatenate(list(labels.values())), names, above.shape)
    save_sheet(path, [*rows, [("", key), *panels(above, ", from above")]], "grey: no label")


def nearest_points(positions: Positions, camera: Camera, spacing: float) -> Shown:
    """Each point is a square about `spacing` wide, so that a surface hides what is behind it."""
    pixels, depth, inside = camera.project(positions)
    order = np.flatnonzero(inside)
    order = order[np.argsort(depth[order], kind="stable")]
    x, y = pixels[order].astype(int).T
    radii = np.ceil(0.5 * spacing * camera.fx / depth[order]).clip(1, _MAX_RADIUS).astype(int)
    # An erosion spreads the least rank, which is that of the nearest point.
    ranks = np.full((camera.height, camera.width), len(order), float)
    for radius in np.unique(radii):
        layer, members = np.full_like(ranks, len(order)), np.flatnonzero(radii == radius)
        np.minimum.at(layer, (y[members], x[members]), members)
        ranks = np.minimum(ranks, cv2.erode(layer, np.ones((2 * radius + 1,) * 2, np.uint8)))
    return np.append(order, -1)[ranks.astype(int)]


def _from_above(positions: Positions, cameras: Sequence[Camera], width: int, height: int, spacing: float) -> Shown:
    """From far up the axis that the cameras mostly hold upright, or else z, with the ceiling taken off."""
    upright = -np.mean([camera.rotation[1] for camera in cameras], axis=0) if cameras else np.array([0, 0, 1])
    axis = np.abs(upright).argmax()
    down, right = np.eye(3)[axis] * (-1 if upright[axis] >= 0 else 1), np.eye(3)[(axis + 1) % 3]
    pose = np.eye(4)
    pose[:3, :3] = right, np.cross(down, right), down
    local = positions @ pose[:3, :3].T
    low, high = local.min(axis=0), local.max(axis=0)
    size = np.maximum(high - low, 1e-6)
    distance = 100 * size.max()
    pose[:3, 3] = (0, 0, distance) - (low + high) / 2
    focal = 0.95 * distance * min(width / size[0], height / size[1])
    kept = np.flatnonzero(high[2] - local[:, 2] <= _BELOW_CEILING * size[2])
    camera = Camera(width, height, focal, focal, width / 2, height / 2, pose)
    return np.append(kept, -1)[nearest_points(positions[kept], camera, spacing)]


def _spacing(positions: Positions) -> float:
    """What it would be if the points were spread evenly over the faces of their box."""
    size = np.ptp(positions, axis=0)
    return float(np.sqrt(2 * size @ np.roll(size, 1) / len(positions)))


def _colours(labels: Int[np.ndarray, "points"]) -> UInt8[np.ndarray, "points 3"]:
    return np.where(labels[:, None] < 0, _GREY, 255 * cluster_colours(labels)).astype(np.uint8)


def _key(labels: Int[np.ndarray, "labels"], names: Sequence[str], shape: tuple[int, ...]) -> Image:
    image = PIL.Image.new("RGB", (shape[1], shape[0]), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    present, counts = np.unique(labels[(labels >= 0) & (labels < len(names))], return_counts=True)
    commonest = present[np.argsort(-counts, kind="stable")[:_KEY_CLASSES]]
    for place, (label, colour) in enumerate(zip(commonest, _colours(commonest).tolist(), strict=True)):
        x, y = 4 + place % 2 * image.width // 2, place // 2 * _KEY_LINE
        draw.rectangle((x, y + 2, x + 13, y + 15), tuple(colour))
        draw.text((x + 18, y + 1), names[label], "black", font)
    return np.array(image)
