"""TreeGaussian's settings. docs/treegaussian.md says which values are the paper's and which are our choices."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from bench.config import SCALES, Config, Preset, Scale
from bench.methods.common.config import LanguageConfig, RayConfig, TrainingConfig
from bench.priors.object_tree import TreeConfig

_SUPPORT_IN_LARGE_SCENES = 0.5


class ClusterConfig(Config):
    roots: PositiveInt = 32
    """Clusters after the global stage."""
    max_children: PositiveInt = 10
    """Most clusters into which a local stage divides a node."""
    position_weight: NonNegativeFloat = 0.5
    """Of position against features in k-means, each in units of its own spread."""
    noise: NonNegativeFloat = 0.0
    """Perturb the global features by this many standard deviations before clustering (equation 8)."""


class DenoiseConfig(Config):
    enabled: bool = True
    """Graph-based denoising."""
    spacing: Literal["median", "smallest"] = "median"
    """Which distance between nearest neighbours the two thresholds multiply. The paper's is the smallest."""
    position_reach: PositiveFloat = 20.0
    """Equation 7 links Gaussians within this many spacings in position."""
    feature_reach: PositiveFloat = 500.0
    """Equation 7 links Gaussians within this many spacings in feature."""
    min_strength: NonNegativeFloat = 0.1
    """Drop Gaussians whose connection strength is under this multiple of the mean."""
    box_scale: NonNegativeFloat = 1.2
    """Restore those within this multiple of the survivors' oriented box; 0 restores none."""


class TreeGaussianConfig(RayConfig):
    dimensions: PositiveInt = 6
    """Of the instance features."""
    views: NonNegativeInt = 64
    """Most views that a stage learns from, evenly spaced; 0 takes all. CSD and language use all."""
    region: Literal["silhouette", "visible"] = "silhouette"
    """Region B. The paper's is where the node drawn alone is opaque; where it shows in the scene is cheaper to find."""
    min_support: NonNegativeFloat = 0.0
    """A Gaussian whose blend weights on a stage's rays sum to no more takes the feature of the nearest with more."""
    usual_gaussians: NonNegativeInt = 200_000
    """With more Gaussians, `rays` grows in proportion, and `min_support` is at least 0.5; 0 is no limit."""
    local: bool = True
    """Run the local stages. Without them every scale is answered from the global stage's clusters."""
    cascade: tuple[Scale, ...] = SCALES
    """The level of masks that supervises each local stage, to any depth."""
    csd: bool = True
    """Consistent segmentation detection."""
    csd_window: PositiveInt = 9
    """Views over which the split number is smoothed."""
    tree: TreeConfig = TreeConfig()
    global_stage: TrainingConfig = TrainingConfig(steps=600)
    local_stage: TrainingConfig = TrainingConfig(steps=300)
    clusters: ClusterConfig = ClusterConfig()
    denoise: DenoiseConfig = DenoiseConfig()
    language: LanguageConfig = LanguageConfig()

    @field_validator("cascade")
    @classmethod
    def _runs_from_coarse_to_fine(cls, cascade: tuple[Scale, ...]) -> tuple[Scale, ...]:
        if list(cascade) != sorted(cascade, key=SCALES.index):
            raise ValueError("it must run from whole to subpart")
        return cascade

    def sized_for(self, gaussians: int) -> Self:
        if not 0 < self.usual_gaussians < gaussians:
            return self
        rays = self.rays * gaussians // self.usual_gaussians
        return self.changed({"rays": rays, "min_support": max(self.min_support, _SUPPORT_IN_LARGE_SCENES)})


def _as_printed(steps: int) -> TrainingConfig:
    return TrainingConfig(steps=steps, rate=1e-3, pull_reduction="sum", push_offset=1e-6)


PRESETS: dict[Preset, TreeGaussianConfig] = {
    "default": TreeGaussianConfig(),
    "paper": TreeGaussianConfig(
        views=0,
        usual_gaussians=0,
        tree=TreeConfig(min_share=0.0035),
        clusters=ClusterConfig(roots=64),
        global_stage=_as_printed(25_000),
        local_stage=_as_printed(25_000),
        denoise=DenoiseConfig(spacing="smallest", position_reach=100, feature_reach=50, min_strength=1),
        language=LanguageConfig(region="silhouette", min_views=5),
    ),
}
