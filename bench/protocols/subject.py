"""A fitted model with what it takes to question it and to draw its answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int

from bench.config import Scale
from bench.methods.method import Click, Query, Selection
from bench.priors.source import TextEncoder
from bench.scene.camera import Camera
from bench.scene.gaussians import Gaussians
from bench.scene.view import View
from bench.splat.render import render
from bench.splat.tracing import tracer_for


@dataclass(frozen=True, eq=False)
class Subject:
    model: Any
    """It has whichever of the queries in `bench.methods.method` the protocol needs."""
    scale: Scale
    gaussians: Gaussians
    views: Mapping[str, View]
    """Every view, withheld ones too."""
    embed_text: TextEncoder
    scales: Sequence[Scale] = ()
    """All that the model has, for a protocol that chooses among them. Unset, there is only `scale`."""
    points: Float[np.ndarray, "points 3"] | None = None
    """Where the points of the truth are. Unset, as for a scan, point i is the centre of Gaussian i."""

    @property
    def size(self) -> int:
        """The length of an answer."""
        return len(self.gaussians)

    def query(self, text: str) -> Query:
        return Query(text, self.embed_text(text))

    def click(self, camera: Camera, x: int, y: int) -> Click:
        return click_at(self.gaussians, camera, x, y)

    def positions(self) -> Float[np.ndarray, "points 3"]:
        return self.gaussians.means.cpu().numpy() if self.points is None else self.points

    def answer_rows(self, points: int) -> Int[np.ndarray, "points"]:
        """The Gaussian that answers for each point."""
        if self.points is None:
            if len(self.gaussians) != points:
                raise ValueError(f"{len(self.gaussians)} Gaussians for {points} points, whose positions are not given")
            return np.arange(points)
        from scipy.spatial import KDTree

        return KDTree(self.gaussians.means.cpu().numpy()).query(self.points)[1]

    def alpha_alone(self, selection: Selection, camera: Camera) -> Float[np.ndarray, "height width"]:
        """The opacity of the selected Gaussians with nothing else in the scene."""
        if not selection.any():
            return np.zeros((camera.height, camera.width), np.float32)
        chosen = self.gaussians[torch.from_numpy(selection).to(self.gaussians.means.device)]
        return render(chosen, camera, torch.ones_like(chosen.means[:, :1])).alpha.cpu().numpy()

    def blended(self, values: Float[np.ndarray, "gaussians c"], camera: Camera) -> Float[np.ndarray, "c height width"]:
        """Values of the Gaussians, blended through the full scene."""
        return render(self.gaussians, camera, self.gaussians.means.new_tensor(values)).image.cpu().numpy()


@dataclass(frozen=True, eq=False)
class ScanSubject:
    """A trained model, as the protocols on points use a `Subject`. It answers for the scan's own points."""

    model: Any
    points: Float[np.ndarray, "points 3"]
    views: Mapping[str, View]
    scale: Scale = "whole"

    @property
    def size(self) -> int:
        return len(self.points)

    def query(self, text: str) -> Query:
        return Query(text, np.zeros(0))

    def positions(self) -> Float[np.ndarray, "points 3"]:
        return self.points

    def answer_rows(self, points: int) -> Int[np.ndarray, "points"]:
        return np.arange(points)


def click_at(gaussians: Gaussians, camera: Camera, x: int, y: int) -> Click:
    weights = tracer_for(gaussians, camera).weights(np.array([y * camera.width + x])).to(torch.device("cpu"))
    return Click(weights.gaussians[weights.columns].numpy(), weights.values.numpy())
