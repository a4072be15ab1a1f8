"""Backbones by their settings, and the semantic head."""

from jaxtyping import Float
from torch import Tensor, nn

from bench.nets.config import Ptv3Config, SpUNetConfig
from bench.nets.ptv3.network import Ptv3
from bench.nets.sparse.layers import PointwiseConv, SubmanifoldConv
from bench.nets.sparse.spconv import require_spconv
from bench.nets.spunet import SpUNet
from bench.nets.voxels import Voxels

Backbone = Ptv3 | SpUNet


def build_backbone(config: Ptv3Config | SpUNetConfig, in_channels: int) -> Backbone:
    """A network from `Voxels` to (n, `out_channels`) features, in the order of the input."""
    if config.spconv:
        require_spconv()
    backbone = Ptv3(config, in_channels) if isinstance(config, Ptv3Config) else SpUNet(config, in_channels)
    for layer in backbone.modules():
        if isinstance(layer, SubmanifoldConv):
            layer.use_spconv = config.spconv
    return backbone


class Segmenter(nn.Module):
    """Class logits for each voxel. It takes the backbone over: a SparseUNet gets the classifier as its last layer."""

    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.seg_head: nn.Module = nn.Identity()
        self.backbone = backbone
        # Each classifier is where Pointcept's checkpoints have it.
        if isinstance(backbone, SpUNet):
            backbone.final = classifier = PointwiseConv(backbone.out_channels, classes, bias=True)
            nn.init.normal_(classifier.weight, std=0.02)
        else:
            self.seg_head = nn.Linear(backbone.out_channels, classes)

    def forward(self, voxels: Voxels) -> Float[Tensor, "n classes"]:
        return self.seg_head(self.backbone(voxels))
