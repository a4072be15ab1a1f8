"""Gaussians that were fitted elsewhere, checked against the capture that they are said to show."""

from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.scene.capture import Capture
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians
from bench.scene.view import View, evenly_spaced
from bench.splat.render import render

_VERTEX_TOLERANCE = 1e-3  # viewing distances
_VIEWS, _SIDE = 7, 160
_MIN_CORRELATION = 0.6


class MisplacedSplatError(InputError):
    """The file is sound, but does not show the capture."""


def import_gaussians(path: Path, capture: Capture) -> Gaussians:
    """In the wrong frame, or a scan's in the wrong order, they would score badly with no other sign."""
    gaussians, vertices = read_gaussians(path, capture.frame), capture.points.positions
    if capture.is_scan and (
        len(gaussians) != len(vertices) or np.abs(gaussians.means.numpy() - vertices).max() > _VERTEX_TOLERANCE
    ):
        raise InputError(
            f"{path} does not have one Gaussian on each of the {len(vertices)} vertices of {capture.name}, in their "
            "order. Fit it with fixed centres and no densification."
        )
    if np.median([_correlation(gaussians, view) for view in evenly_spaced(capture.views, _VIEWS)]) < _MIN_CORRELATION:
        raise MisplacedSplatError(
            f"{path} does not look like the images of {capture.name} from their cameras. Give Gaussians of this scene "
            "in the frame of its poses: some trainers turn and scale the world before they fit."
        )
    return gaussians


def _correlation(gaussians: Gaussians, view: View) -> float:
    """Of the rendering with the photograph, where anything is drawn."""
    camera = view.camera.within(_SIDE)
    rendering = render(gaussians, camera)
    drawn = rendering.alpha.numpy() > 0.5
    if not drawn.any():
        return 0.0
    ours, theirs = (p - p.mean(axis=0) for p in (rendering.image.numpy()[:, drawn].T, view.image(camera)[drawn] / 255))
    return float((ours * theirs).sum() / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-12))
