"""A scan as Gaussians with fixed centres, fitted to its images, and the importance of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from bench.errors import InputError
from bench.scene.camera import Camera
from bench.scene.capture import Capture, Frame
from bench.scene.gaussians import Gaussians
from bench.splat.config import FitConfig, ImportanceKind, ScanFitConfig
from bench.splat.fit import optimise
from bench.splat.from_points import gaussians_from_groups, group_by_cell
from bench.splat.schedules import ScanSchedule, Schedule, StandardSchedule
from bench.splat.surface import SurfaceTerms
from bench.splat.visibility import measure_visibility


@dataclass(frozen=True, eq=False)
class FittedScan:
    gaussians: Gaussians
    """In the capture's own frame and units, on the CPU. Their normals face the cameras that see them."""
    of_point: Int[np.ndarray, "points"]
    """The Gaussian that each of the scan's points belongs to."""
    weight: Float[np.ndarray, "gaussians"]
    """The compositing weight, summed over every pixel of every view."""
    frequency: Float[np.ndarray, "gaussians"]
    """The share of the views in which the Gaussian is visible."""

    def arrays(self) -> dict[str, np.ndarray]:
        parameters = {name: tensor.contiguous().numpy() for name, tensor in vars(self.gaussians).items()}
        return parameters | {"of_point": self.of_point, "weight": self.weight, "frequency": self.frequency}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        gaussians = Gaussians(*(torch.from_numpy(arrays[field.name]) for field in fields(Gaussians)))
        return cls(gaussians, arrays["of_point"], arrays["weight"], arrays["frequency"])


def fit_scan(
    capture: Capture, normals: Float[np.ndarray, "points 3"] | None, config: ScanFitConfig, device: torch.device
) -> FittedScan:
    """`capture` is in metres, not normalised. `normals` orient the first Gaussians, and may be zero where unknown."""
    check_scan(capture, normals)
    of_point = group_by_cell(capture.points.positions, config.cell)
    scan = replace(capture, frame=Frame()).normalised()
    loop = FitConfig(steps=config.steps, max_side=config.max_side, sh_degree=config.sh_degree, seed=config.seed)
    schedule: Schedule = StandardSchedule(loop, extent=0) if config.schedule == "standard" else ScanSchedule(loop)
    seeds = gaussians_from_groups(
        scan.points,
        of_point,
        normals,
        flat=config.kind == "2dgs",
        sh_degree=config.sh_degree,
        opacity=schedule.initial_opacity,
    )
    terms = SurfaceTerms(config.normal_weight, config.distortion_weight) if seeds.is_flat else SurfaceTerms()
    gaussians = optimise(seeds.to(device), scan.views, loop, schedule, fixed_centres=True, terms=terms)

    cameras = [view.camera.within(config.max_side) for view in scan.views]
    seen = measure_visibility(gaussians, cameras)
    gaussians, front = gaussians.to("cpu"), seen.front.cpu()
    # What no camera sees keeps the side of its given normal or, without one, faces the nearest camera.
    guess = _towards_nearest(cameras, seeds.means) if normals is None else seeds.normals
    front = torch.where(front != 0, front, torch.linalg.vecdot(gaussians.normals, guess))
    gaussians = replace(
        gaussians.turned_over(front < 0),
        means=torch.tensor(scan.frame.to_stored(gaussians.means.double().numpy()), dtype=torch.float32),
        log_scales=gaussians.log_scales + math.log(scan.frame.unit),
    )
    return FittedScan(gaussians, of_point, seen.weight.cpu().numpy(), seen.frequency.cpu().numpy())


def importance(fitted: FittedScan, kind: ImportanceKind, mixture: float = 0.5) -> Float[np.ndarray, "gaussians"]:
    """What sampling is proportional to. Each measure is scaled to a mean of 1, and `mixture` is frequency's share."""
    share = {"weight": 0.0, "frequency": 1.0, "mixture": mixture}[kind]
    weight, frequency = (measure / (measure.mean() or 1) for measure in (fitted.weight, fitted.frequency))
    return (1 - share) * weight + share * frequency


def check_scan(capture: Capture, normals: np.ndarray | None = None) -> None:
    name, positions = capture.name, capture.points.positions
    if not capture.is_scan or not len(positions):
        raise InputError(f"{name} has no scanned points to group into Gaussians. Use a dataset of scans.")
    if not capture.views:
        raise InputError(f"{name} has no posed images to fit Gaussians to. Add its colour frames and their poses.")
    if normals is not None and (normals.shape != positions.shape or not np.isfinite(normals).all()):
        raise InputError(f"{name} needs one finite normal for each of its {len(positions)} points. Export it again.")
    sample = positions[:: 1 + len(positions) // 5000]
    if not any(view.camera.project(sample)[2].any() for view in capture.views):
        raise InputError(f"No camera of {name} sees its points. Give the poses in the frame of the points.")


def _towards_nearest(cameras: Sequence[Camera], means: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    positions = np.array([camera.position for camera in cameras])
    return means.new_tensor(positions[KDTree(positions).query(means.numpy())[1]]) - means
