"""Running a trained network. Nothing here is random, so a scan always gets the same answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int

from bench.nets.backbones import Segmenter
from bench.nets.pointgroup import PointGroup
from bench.nets.training.batches import Sample, as_voxels
from bench.nets.training.cloud import Cloud
from bench.nets.training.config import EvaluationConfig
from bench.nets.training.features import Features
from bench.nets.training.motion import centred, moved, rotation
from bench.nets.training.sampling import Cells, Chosen
from bench.nets.voxels import Voxels

VIEWS: Mapping[str, list[tuple[int, float]]] = {
    # Pointcept's flip negates both x and y, so it is a half turn.
    "turns": [*((degrees, scale) for scale in (1, 0.95, 1.05) for degrees in (0, 90, 180, 270)), (180, 1)],
    "scales": [(degrees, scale) for degrees in (0, 180) for scale in (0.9, 0.95, 1, 1.05, 1.1)],
    "plain": [(0, 1)],
}
"""The turn about the vertical and the scale of each copy that the precise test runs."""


@dataclass(frozen=True, eq=False)
class Objects:
    of_point: Int[np.ndarray, "n"]
    """-1 is in none."""
    labels: Int[np.ndarray, "objects"]
    scores: Float[np.ndarray, "objects"]


@dataclass(frozen=True)
class Inference:
    features: Features
    cell: float
    device: torch.device

    def class_scores(
        self, network: Segmenter, cloud: Cloud, config: EvaluationConfig
    ) -> tuple[Float[np.ndarray, "rows classes"], Int[np.ndarray, "n"]]:
        """Summed probabilities, and the row that answers for each point."""
        cloud = centred(cloud)
        if config.mode == "one-pass":
            cells = Cells(cloud.positions, self.cell)
            return self._probabilities(network, cloud, cells, cells.representatives(cloud.weights)), cells.of_point
        rows = np.arange(len(cloud))
        if config.thinning:
            thinned = Cells(cloud.positions, config.thinning)
            cloud, rows = cloud[thinned.representatives(cloud.weights)], thinned.of_point
        return np.asarray(sum(self._votes(network, cloud, *view) for view in VIEWS[config.views])), rows

    def objects(self, network: PointGroup, cloud: Cloud) -> Objects:
        cloud = centred(cloud)
        cells = Cells(cloud.positions, self.cell)
        proposals = network.eval().propose(self._voxels(cloud, cells, cells.representatives(cloud.weights)))
        of_cell = np.full(len(cells.sizes), -1)
        for number, proposal in enumerate(proposals):
            of_cell[proposal.voxels] = number
        labels, scores = [found.label for found in proposals], [found.score for found in proposals]
        return Objects(of_cell[cells.of_point], np.array(labels, int), np.array(scores, float))

    def _votes(self, network: Segmenter, cloud: Cloud, degrees: int, scale: float) -> Float[np.ndarray, "n classes"]:
        cloud = moved(cloud, rotation(2, np.radians(degrees)), scale)
        cells = Cells(cloud.positions, self.cell)
        votes = None
        for fragment in cells.fragments(cloud.weights):
            probabilities = self._probabilities(network, cloud, cells, fragment)
            if votes is None:
                votes = np.zeros((len(cloud), probabilities.shape[1]), np.float32)
            votes[fragment] += probabilities
        assert votes is not None
        return votes

    @torch.no_grad()
    def _probabilities(
        self, network: Segmenter, cloud: Cloud, cells: Cells, chosen: Chosen
    ) -> Float[np.ndarray, "cells classes"]:
        return network.eval()(self._voxels(cloud, cells, chosen)).softmax(dim=1).cpu().numpy()

    def _voxels(self, cloud: Cloud, cells: Cells, chosen: Chosen) -> Voxels:
        return as_voxels([Sample(cloud[chosen], cells.grid[chosen])], self.features).to(self.device)
