"""Quantising dense features. An entry has a language part and a DINO part, each compared at unit length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from bench.methods.common.adam import timetable
from bench.methods.legaussians.config import CodebookConfig


@dataclass(frozen=True, eq=False)
class Dense:
    """The features at some pixels of one view, as indices into its few distinct ones."""

    language: Float[Tensor, "regions d"]
    dino: Float[Tensor, "rows columns e"]
    regions: Int[Tensor, "pixels"]
    places: Float[Tensor, "pixels 2"]
    """x and y, from -1 to 1 across the image."""

    def __getitem__(self, pixels: slice) -> Dense:
        return replace(self, regions=self.regions[pixels], places=self.places[pixels])

    def __len__(self) -> int:
        return len(self.regions)

    def sampled(self, grid: Float[Tensor, "rows columns k"]) -> Float[Tensor, "pixels k"]:
        planes = grid.permute(2, 0, 1)[None]
        return grid_sample(planes, self.places[None, None], padding_mode="border", align_corners=False)[0, :, 0].T


@dataclass(frozen=True, eq=False)
class Codebook:
    language: Float[Tensor, "entries d"]
    dino: Float[Tensor, "entries e"]
    dino_weight: float

    def similarities(self, dense: Dense) -> Float[Tensor, "pixels entries"]:
        """s = cos(language) + weight x cos(DINO). A pixel's entry is that of greatest s."""
        language = (dense.language @ normalize(self.language).T).index_select(0, dense.regions)
        return language + self.dino_weight * dense.sampled(dense.dino.float() @ normalize(self.dino).T)

    def loss(self, views: Sequence[Dense], balance: float) -> Float[Tensor, ""]:
        similarities = torch.cat([self.similarities(dense) for dense in views])
        best, chosen = similarities.max(dim=1)
        usage = best.new_zeros(len(self.language)).index_add_(0, chosen, torch.ones_like(best)) / len(best)
        return 1 + self.dino_weight - best.mean() + balance * usage @ similarities.softmax(dim=1).mean(dim=0)


def learn_codebook(
    views: Sequence[Dense], dino_weight: float, config: CodebookConfig, generator: torch.Generator
) -> Codebook:
    """Entries start as pixels' own features, so that none is left unused. A view's pixels must be in random order."""
    views = [dense[: config.samples] for dense in views]
    seeds = [dense[: -(-config.size // len(views))] for dense in views]
    language = torch.cat([dense.language[dense.regions] for dense in seeds])
    dino = torch.cat([dense.sampled(dense.dino.float()) for dense in seeds])
    chosen = torch.randperm(len(language), generator=generator)[: config.size]
    codebook = Codebook(language[chosen].requires_grad_(), dino[chosen].requires_grad_(), dino_weight)

    adam = torch.optim.AdamW([codebook.language, codebook.dino], config.rate, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.LinearLR(adam, 1, 0.1, 1000)
    order = timetable(views, config.steps * config.views, generator)
    for step in zip(*[order] * config.views, strict=True):
        adam.zero_grad()
        codebook.loss(step, config.balance).backward()
        adam.step()
        schedule.step()
    return Codebook(normalize(codebook.language.detach()), normalize(codebook.dino.detach()), dino_weight)


def mean_language(
    nodes: Int[np.ndarray, "pixels levels"], embeddings: Float[np.ndarray, "nodes d"]
) -> tuple[Float[Tensor, "regions d"], Int[Tensor, "pixels"]]:
    """The unit mean over levels of the masks at each pixel, which is zero where there is none."""
    distinct, regions = np.unique(nodes, axis=0, return_inverse=True)
    sums = np.pad(embeddings, ((0, 1), (0, 0)))[distinct].sum(axis=1)
    return normalize(torch.from_numpy(sums)), torch.from_numpy(regions)
