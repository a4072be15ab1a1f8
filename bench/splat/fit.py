"""Fitting Gaussians to posed images."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from bench.progress import track
from bench.scene.camera import Camera
from bench.scene.capture import Capture
from bench.scene.gaussians import Gaussians
from bench.scene.view import View
from bench.splat.config import FitConfig
from bench.splat.photometric import photometric_loss, psnr
from bench.splat.population import Population
from bench.splat.render import render
from bench.splat.schedules import FastSchedule, Schedule, StandardSchedule
from bench.splat.seeding import initial_gaussians, with_gaps_filled
from bench.splat.surface import SurfaceTerms

_MIN_SIDE = 96  # Coarse steps shrink an image no further.
_NO_TERMS = SurfaceTerms()


def fit_gaussians(capture: Capture, config: FitConfig, device: torch.device) -> Gaussians:
    """`capture` must be normalised, since every length here is in viewing distances."""
    fixed_centres = config.fixed_centres or capture.is_scan
    fills_gaps = (config.fill_gaps and not fixed_centres) or not len(capture.points)
    points = with_gaps_filled(capture) if fills_gaps else capture.points
    schedule = _schedule(capture, config)
    seeds = initial_gaussians(points, config.sh_degree, schedule.initial_opacity).to(device)
    return optimise(seeds, capture.views, config, schedule, fixed_centres)


def optimise(
    seeds: Gaussians,
    views: Sequence[View],
    config: FitConfig,
    schedule: Schedule,
    fixed_centres: bool,
    terms: SurfaceTerms = _NO_TERMS,
) -> Gaussians:
    """The loop of every fit: one view a step, on the device of `seeds`. Only discs can take `terms`."""
    population, device = Population(seeds, fixed_centres), seeds.means.device
    generator = torch.Generator().manual_seed(config.seed)
    order = shuffled_forever(len(views), generator)
    targets: dict[int, tuple[Camera, Tensor]] = {}

    for step in track(range(1, config.steps + 1), "Fitting Gaussians"):
        if schedule.shrink(step) != schedule.shrink(step - 1):
            targets.clear()
        if (index := next(order)) not in targets:
            targets[index] = _target(views[index], config.max_side, schedule.shrink(step), device)
        camera, target = targets[index]

        active = terms.at(step / config.steps)
        rendering = render(population.gaussians(schedule.sh_degree(step)), camera, surface=any(active))
        is_growing = schedule.is_growing(step) and not fixed_centres
        if is_growing:
            rendering.screen.retain_grad()
        image = rendering.image
        if schedule.random_background:
            image = torch.addcmul(image, 1 - rendering.alpha, _random_colour(generator, device))
        loss = photometric_loss(image, target / 255)
        (loss + active.loss(rendering.surface, camera) if rendering.surface else loss).backward()
        population.step(schedule.rates(step))
        if schedule.max_scale:
            population.cap_scales(schedule.max_scale)
        if is_growing:
            population.note_gradients(rendering, camera)
            schedule.adapt(step, population, generator)
    return population.gaussians().map(torch.detach)


def mean_psnr(gaussians: Gaussians, views: Sequence[View], max_side: int) -> float:
    targets = (_target(view, max_side, 1, gaussians.means.device) for view in views)
    return float(np.mean([psnr(render(gaussians, camera).image, target / 255) for camera, target in targets]))


def shuffled_forever(count: int, generator: torch.Generator) -> Iterator[int]:
    """Every index once, in a random order, again and again."""
    while True:
        yield from torch.randperm(count, generator=generator).tolist()


def _random_colour(generator: torch.Generator, device: torch.device) -> Float[Tensor, "3 1 1"]:
    """The same on any device. It is filled in there, since a copy would wait for all the work in its queue."""
    levels = torch.rand(3, generator=generator).tolist()
    return torch.stack([torch.full((1, 1), level, device=device) for level in levels])


def _schedule(capture: Capture, config: FitConfig) -> Schedule:
    if config.schedule == "standard":
        radius = max(float(np.linalg.norm(view.camera.position)) for view in capture.views)
        return StandardSchedule(config, 1.1 * radius or 1.0)
    camera = capture.views[0].camera.within(config.max_side)
    return FastSchedule(config, int(config.gaussians_per_pixel * camera.width * camera.height))


def _target(view: View, max_side: int, shrink: int, device: torch.device) -> tuple[Camera, UInt8[Tensor, "3 h w"]]:
    full = view.camera.within(max_side)
    camera = full.within(max(_MIN_SIDE, max(full.width, full.height) // shrink))
    return camera, torch.from_numpy(view.image(camera)).permute(2, 0, 1).contiguous().to(device)
