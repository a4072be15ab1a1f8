"""The Gaussians that a fit starts from."""

import cv2
import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial import KDTree

from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.gaussians import Gaussians
from bench.scene.points import PointCloud
from bench.splat.harmonics import plain_colours

_STEREO_SIDE = 192  # pixels
_CELL = 6  # pixels at that size
_SEARCHED_VIEWS = 24
_NEIGHBOURS = 4
_DEPTHS = 1 / np.linspace(1 / 8, 1 / 0.4, 80)  # viewing distances, evenly spaced in disparity
_PATCH = np.array([(x, y) for y in (-3, -1, 1, 3) for x in (-3, -1, 1, 3)])
_UNSEEN_COST = 25.0  # grey levels
_NEARNESS_COST = 1.0  # Without texture, far is the safer guess: a point too near hides what lies behind it.


def initial_gaussians(points: PointCloud, sh_degree: int, opacity: float) -> Gaussians:
    """Spheres as wide as the distance to their three nearest neighbours."""
    count = len(points)
    distances = KDTree(points.positions).query(points.positions, k=[2, 3, 4], workers=-1)[0]
    spacing = np.sqrt(np.mean(np.square(distances.clip(max=1)), axis=1)).clip(min=1e-4)
    return Gaussians(
        means=torch.tensor(points.positions, dtype=torch.float32),
        log_scales=torch.tensor(spacing, dtype=torch.float32).log()[:, None].repeat(1, 3),
        rotations=torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        opacity_logits=torch.full((count,), opacity).logit(),
        sh=plain_colours(points.colours, sh_degree),
    )


def with_gaps_filled(capture: Capture) -> PointCloud:
    """The sparse points, and one more for each cell of an image that shows none.

    Densification only splits Gaussians, so a short fit cannot reach what structure from motion missed.
    """
    views = capture.views[:: -(-len(capture.views) // (3 * _SEARCHED_VIEWS))]
    cameras = [view.camera.within(_STEREO_SIDE) for view in views]
    images = [view.image(camera).astype(np.float32) for view, camera in zip(views, cameras, strict=True)]
    poses = np.array([[*camera.position, *camera.rotation[2]] for camera in cameras])
    positions, colours = [capture.points.positions], [capture.points.colours]
    for index in range(0, len(views), -(-len(views) // _SEARCHED_VIEWS)):
        pixels = _empty_cells(cameras[index], capture.points.positions)
        if len(pixels):
            nearest = np.argsort(np.linalg.norm(poses - poses[index], axis=1), kind="stable")[1 : _NEIGHBOURS + 1]
            others = [(cameras[other], images[other]) for other in nearest]
            depths = _best_depths(pixels, cameras[index], images[index], others)
            positions.append(cameras[index].position + depths[:, None] * cameras[index].rays(pixels))
            colours.append(_sample(images[index], pixels[:, None])[:, 0].astype(np.uint8))
    return PointCloud(np.concatenate(positions), np.concatenate(colours))


def _empty_cells(camera: Camera, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "cells 2"]:
    """The centres of cells with no point in or beside them."""
    pixels, _, inside = camera.project(points)
    occupied = np.zeros((-(-camera.height // _CELL), -(-camera.width // _CELL)), np.uint8)
    occupied[tuple((pixels[inside, ::-1] // _CELL).astype(int).T)] = 1
    return (np.argwhere(cv2.dilate(occupied, np.ones((2, 2))) == 0)[:, ::-1] + 0.5) * _CELL


def _best_depths(
    pixels: Float[np.ndarray, "n 2"], camera: Camera, image: np.ndarray, others: list[tuple[Camera, np.ndarray]]
) -> Float[np.ndarray, "n"]:
    """A plane sweep: the depth at which a patch best matches the two most agreeable of the other views."""
    patches = pixels[:, None] + _PATCH
    reference = _sample(image, patches)[:, None]  # (n, 1, patch, 3)
    points = camera.position + _DEPTHS[:, None, None] * camera.rays(patches)[:, None]  # (n, depths, patch, 3)
    costs = [np.full(points.shape[:2], _UNSEEN_COST)] * 2
    for other, other_image in others:
        seen_at, _, inside = other.project(points)
        seen = _sample(other_image, seen_at.reshape(len(pixels), -1, 2)).reshape(points.shape)
        costs.append(np.where(inside.all(axis=2), np.abs(seen - reference).mean(axis=(2, 3)), _UNSEEN_COST))
    return _DEPTHS[(np.sort(costs, axis=0)[:2].mean(axis=0) + _NEARNESS_COST / _DEPTHS).argmin(axis=1)]


def _sample(image: np.ndarray, pixels: Float[np.ndarray, "a b 2"]) -> Float[np.ndarray, "a b 3"]:
    return cv2.remap(image, (pixels - 0.5).astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
