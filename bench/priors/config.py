"""Settings of the 2D priors."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from bench.config import Config, Preset

LANGSPLAT_CLIP = "laion/CLIP-ViT-B-16-laion2B-s34B-b88K"


class MaskConfig(Config):
    model: str = "facebook/sam-vit-base"
    """SAM or SAM 2: a Hugging Face name, a folder, or a segment-anything .pth file."""
    prompting: Literal["adaptive", "grid"] = "adaptive"
    """`grid` is LangSplat's: a grid of points on the image and on four crops."""
    prompts: PositiveInt = 128
    """Most prompts for an image (adaptive), or points in each square grid."""
    min_iou: float = Field(0.8, ge=0, le=1)
    """Least IoU that SAM must predict for a mask."""
    min_stability: float = Field(0.8, ge=0, le=1)
    """Least stability score of a mask."""
    max_side: PositiveInt = 1024
    """Larger images are shrunk to this first."""
    max_views: NonNegativeInt = 32
    """Segment at most this many views, evenly spaced; 0 is all."""

    @property
    def version(self) -> int:
        """It rises whenever the same settings would give other masks."""
        return {"adaptive": 2, "grid": 1}[self.prompting]


class EmbeddingConfig(Config):
    model: str = "google/siglip-base-patch16-224"
    """SigLIP, CLIP or OpenCLIP: a Hugging Face name, a folder, or a file of OpenCLIP weights."""
    architecture: str = Field("ViT-B-16", pattern=r"^[\w.-]+$")
    """The OpenCLIP architecture of a file of weights."""
    template: str = "{}"
    """The sentence in which a query is embedded."""
    max_views: NonNegativeInt = 16
    """Embed the masks of at most this many of the segmented views; 0 is all."""

    @field_validator("template")
    @classmethod
    def _has_a_place_for_the_query(cls, template: str) -> str:
        if "{}" not in template:
            raise ValueError("it needs {} where the query goes")
        return template


MASK_PRESETS: dict[Preset, MaskConfig] = {
    "default": MaskConfig(),
    "paper": MaskConfig(
        model="facebook/sam-vit-huge",
        prompting="grid",
        prompts=32 * 32,
        min_iou=0.7,
        min_stability=0.85,
        max_side=1920,
        max_views=0,
    ),
}
EMBEDDING_PRESETS: dict[Preset, EmbeddingConfig] = {
    "default": EmbeddingConfig(),
    "paper": EmbeddingConfig(model=LANGSPLAT_CLIP, max_views=0),
}
