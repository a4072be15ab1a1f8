"""Settings of fitting Gaussians to captures and to scans."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from bench.config import Config, Preset

FIT_VERSION, SCAN_FIT_VERSION = 2, 1
"""Raised whenever the same settings would give other Gaussians, which retires cached fits."""

ImportanceKind = Literal["weight", "frequency", "mixture"]


class FitConfig(Config):
    ply: str = ""
    """A 3DGS .ply to use in place of a fit. `{scene}` stands for the scene's name."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The fit's own seed, so that a method's seeds share one fit."""
    steps: NonNegativeInt = 2000
    """Each fits one view."""
    max_side: PositiveInt = 800
    """Larger images are shrunk to this."""
    sh_degree: int = Field(1, ge=0, le=3)
    """Of the spherical harmonics of colour."""
    schedule: Literal["fast", "standard"] = "fast"
    """`standard` is that of 3DGS. `fast` works from coarse to fine, with higher rates and a budget of Gaussians."""
    gaussians_per_pixel: PositiveFloat = 0.3
    """The fast schedule's budget, as a share of the pixels in one image."""
    fill_gaps: bool = True
    """Start with extra points, placed by stereo, wherever a view sees no sparse point."""
    fixed_centres: bool = False
    """Keep one Gaussian on each point, with no densification or pruning. Scans always do."""


FIT_PRESETS: dict[Preset, FitConfig] = {
    "default": FitConfig(),
    "paper": FitConfig(steps=30_000, max_side=1600, sh_degree=3, schedule="standard", fill_gaps=False),
}


class ScanFitConfig(Config):
    kind: Literal["2dgs", "3dgs"] = "2dgs"
    """Flat discs or ellipsoids."""
    cell: PositiveFloat = 0.03
    """The points in one cell of a grid of this size, in metres, become one Gaussian."""
    sh_degree: int = Field(1, ge=0, le=3)
    """Of the spherical harmonics of colour."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The fit's own seed, so that a method's seeds share one fit."""
    steps: NonNegativeInt = 400
    """Each fits one view."""
    max_side: PositiveInt = 320
    """Larger images are shrunk to this."""
    schedule: Literal["fast", "standard"] = "fast"
    """`standard` has the rates of 3DGS and 2DGS. `fast` starts nearly opaque, with higher rates."""
    normal_weight: NonNegativeFloat = 0.05
    """Of the term that turns discs to lie in the rendered surface. 2DGS only."""
    distortion_weight: NonNegativeFloat = 0.0
    """Of the term that draws each ray's weight to one depth. 2DGS only."""


SCAN_FIT_PRESETS: dict[Preset, ScanFitConfig] = {
    "default": ScanFitConfig(),
    "paper": ScanFitConfig(cell=0.01, steps=30_000, max_side=1600, schedule="standard"),
}
