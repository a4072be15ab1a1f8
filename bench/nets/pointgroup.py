"""PointGroup (Jiang et al., 2020) as Pointcept has it: move voxels to their objects' centres, then cluster them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from bench.nets.backbones import Backbone
from bench.nets.config import PointGroupConfig
from bench.nets.losses import segmentation_loss
from bench.nets.sparse.clusters import radius_clusters
from bench.nets.sparse.layers import batch_norm
from bench.nets.voxels import Voxels

_TINY = 1e-8


class Proposal(NamedTuple):
    voxels: Int[np.ndarray, "members"]
    label: int
    score: float
    """The members' mean probability of the class."""


class PointGroup(nn.Module):
    """`stuff` lists the classes that have no instances, such as wall and floor."""

    def __init__(self, backbone: Backbone, classes: int, stuff: Collection[int], config: PointGroupConfig) -> None:
        super().__init__()
        width = backbone.out_channels
        self.backbone, self.stuff, self.config = backbone, sorted(stuff), config
        self.bias_head = nn.Sequential(
            nn.Linear(width, width), batch_norm(width, backbone.config.norm_momentum), nn.ReLU(), nn.Linear(width, 3)
        )
        self.seg_head = nn.Linear(width, classes)

    def forward(self, voxels: Voxels) -> tuple[Float[Tensor, "n classes"], Float[Tensor, "n 3"]]:
        """Class logits, and the offset in metres from each voxel to the centre of its object."""
        features = self.backbone(voxels)
        return self.seg_head(features).float(), self.bias_head(features).float()

    def loss(
        self, voxels: Voxels, classes: Int[Tensor, "n"], instances: Int[Tensor, "n"], lovasz: bool = False
    ) -> Float[Tensor, ""]:
        """Instance ids need differ only within a batch index. -1 marks no class, or no instance."""
        logits, offsets = self(voxels)
        rows = ((instances >= 0) & (classes >= 0) & self._is_thing(classes)).nonzero()[:, 0]
        objects = voxels.batch[rows].long() << 32 | instances[rows].long()
        offsets, targets = offsets.index_select(0, rows), _offsets_to_centres(voxels.coord[rows].float(), objects)
        errors = (offsets - targets).abs() - _direction(offsets) * _direction(targets)
        return segmentation_loss(logits, classes, lovasz) + errors.sum() / max(len(rows), 1)

    @torch.no_grad()
    def propose(self, voxels: Voxels) -> list[Proposal]:
        """Disjoint objects, each within one scene. Call `eval()` first."""
        logits, offsets = self(voxels)
        confidence, labels = logits.softmax(1).max(1)
        rows = self._is_thing(labels).nonzero()[:, 0]
        kinds = voxels.batch * logits.shape[1] + labels
        clusters = radius_clusters((voxels.coord + offsets)[rows].cpu(), kinds[rows].cpu(), self.config.radius)
        sizes = np.bincount(clusters)
        members, ends = rows.cpu().numpy()[clusters.argsort(kind="stable")], sizes.cumsum()
        objects = [members[ends[i] - sizes[i] : ends[i]] for i in np.flatnonzero(sizes > self.config.min_voxels)]
        labels, confidence = labels.cpu(), confidence.cpu()
        return [Proposal(found, int(labels[found[0]]), float(confidence[found].mean())) for found in objects]

    def _is_thing(self, classes: Tensor) -> Tensor:
        return ~torch.isin(classes, classes.new_tensor(self.stuff))


def _offsets_to_centres(coord: Float[Tensor, "n 3"], objects: Int[Tensor, "n"]) -> Float[Tensor, "n 3"]:
    _, owners, sizes = objects.unique(return_inverse=True, return_counts=True)
    centres = coord.new_zeros(len(sizes), 3).index_add_(0, owners, coord) / sizes[:, None]
    return centres[owners] - coord


def _direction(vectors: Tensor) -> Tensor:
    return vectors / (vectors.norm(dim=1, keepdim=True) + _TINY)
