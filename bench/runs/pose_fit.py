"""Whether a capture's poses fit its points and its images, in numbers and as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from bench.pictures.sheets import PANEL_SIDE, Panel, save_sheet
from bench.scene.camera import Camera
from bench.scene.points import PointCloud
from bench.scene.view import Image, View

MIN_POINTS = 20
"""A view with fewer in its frame looks away from the points."""
MIN_AGREEMENT = 0.3
"""Rightly posed views of photographs and scans score from about 0.5 up, and views given a far pose about 0.15."""

_MAX_POINTS = 100_000
_COMPARED_SIDE = 128  # pixels
_CELL = 3  # pixels


@dataclass(frozen=True)
class ViewFit:
    view: View
    points_in_view: int
    agreement: float | None
    """The correlation between the colours of the points and of the pixels under them; None if it cannot be told."""


class _Dots(NamedTuple):
    """The points in a camera's frame, nearest first."""

    pixels: Int[np.ndarray, "dots 2"]
    depths: Float[np.ndarray, "dots"]
    colours: UInt8[np.ndarray, "dots 3"]

    def front(self, cell: int) -> Int[np.ndarray, "front"]:
        """The nearest one in each square of `cell` pixels, which stands in for a test of visibility."""
        columns, rows = (self.pixels // cell).T
        return np.unique(rows << 16 | columns, return_index=True)[1]


def fit_of(view: View, points: PointCloud) -> ViewFit:
    camera = view.camera.within(_COMPARED_SIDE)
    dots = _dots(camera, points)
    front = dots.front(_CELL)
    columns, rows = dots.pixels[front].T
    return ViewFit(view, len(dots.depths), _correlation(dots.colours[front], view.image(camera)[rows, columns]))


def median_agreement(fits: Sequence[ViewFit]) -> float | None:
    known = [fit.agreement for fit in fits if fit.agreement is not None]
    return float(np.median(known)) if known else None


def draw_fits(path: Path, title: str, fits: Sequence[ViewFit], points: PointCloud) -> None:
    """Draw the points over a view that fits as most do, and over the one that fits worst."""
    worst, *others = sorted(fits, key=lambda fit: (fit.points_in_view >= MIN_POINTS, fit.agreement or 0))
    typical = [_panels("typical", others[len(others) // 2], points)] if others else []
    save_sheet(path, [*typical, _panels("worst", worst, points)], title)


def _dots(camera: Camera, points: PointCloud) -> _Dots:
    sample = slice(None, None, len(points) // _MAX_POINTS + 1)
    pixels, depths, inside = camera.project(points.positions[sample])
    order = np.flatnonzero(inside)[np.argsort(depths[inside])]
    return _Dots(pixels[order].astype(np.int64), depths[order], points.colours[sample][order])


def _correlation(first: UInt8[np.ndarray, "n 3"], second: UInt8[np.ndarray, "n 3"]) -> float | None:
    if len(first) < MIN_POINTS:
        return None
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    # Points that were saved without colours, or a blank wall, vary by nothing but noise.
    return float((a * b).mean() / (a.std() * b.std())) if min(a.std(), b.std()) > 2 else None


def _panels(rank: str, fit: ViewFit, points: PointCloud) -> list[Panel]:
    camera = fit.view.camera.within(PANEL_SIDE)
    photo, dots = fit.view.image(camera), _dots(camera, points)
    few, many = dots.front(6), dots.front(2)
    nearness = 255 - 255 * few // max(1, len(dots.depths))
    depth_colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, nearness, ::-1]
    agreement = "" if fit.agreement is None else f": agreement {fit.agreement:.2f}"
    return [
        (f"{fit.view.name} ({rank})", photo),
        ("points over it: red is near, blue is far", _dotted(photo, dots.pixels[few], depth_colours)),
        (f"points in their colours{agreement}", _dotted(np.zeros_like(photo), dots.pixels[many], dots.colours[many])),
    ]


def _dotted(image: Image, pixels: Int[np.ndarray, "dots 2"], colours: UInt8[np.ndarray, "dots 3"]) -> Image:
    dotted = np.pad(image, ((0, 1), (0, 1), (0, 0)))
    for down, across in np.ndindex(2, 2):
        dotted[pixels[:, 1] + down, pixels[:, 0] + across] = colours
    return dotted[:-1, :-1]
