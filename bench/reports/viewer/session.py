"""What the viewer shows and what its user has asked, with nothing of the browser."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from jaxtyping import Float

from bench.config import Scale
from bench.errors import InputError
from bench.methods.method import Click, Illustrates, Selection, SelectsByClick, SelectsByText
from bench.pictures.colours import cluster_colours, feature_colours
from bench.protocols.subject import click_at
from bench.reports.viewer.poses import Vector, camera_along
from bench.runs.saved import SavedScene
from bench.scene.gaussians import CONSTANT_TERM

Colours = Float[np.ndarray, "gaussians 3"]
Opacities = Float[np.ndarray, "gaussians"]
Question = str | Click | None

RGB = "RGB"
DISPLAYS = ("highlighted", "alone", "removed")

_HIGHLIGHT = np.array([1.0, 0.75, 0.0], np.float32)
_TINT, _DIMMED = 0.4, 0.4
_UNSEEN_LOGIT = -30.0
_NAME_LENGTH = 60  # bytes


class Session:
    """A question that fails changes nothing, so `selection` always answers `question` at `scale`."""

    def __init__(self, scene: SavedScene) -> None:
        self.scene = scene
        self.takes_text = isinstance(scene.model, SelectsByText)
        self.takes_clicks = isinstance(scene.model, SelectsByClick)
        self.question: Question = None
        self.scale: Scale = scene.record.scale or scene.scales[0]
        self.selection = self._answer(None, self.scale)

        drawn = scene.model.illustrations() if isinstance(scene.model, Illustrates) else {}
        self._drawn: Mapping[str, np.ndarray] = {
            f"{'clusters' if values.ndim == 1 else 'features'}: {title}": values for title, values in drawn.items()
        }
        self.colourings = (RGB, *self._drawn)
        self._colours = lru_cache(2)(self._paint)

    def ask(self, question: Question, scale: Scale) -> None:
        self.selection = self._answer(question, scale)
        self.question, self.scale = question, scale

    def ask_text(self, text: str) -> None:
        self.ask(text.strip() or None, self.scale)

    def click(self, origin: Vector, direction: Vector, display: str) -> None:
        """The ray passes through whatever `display` hides."""
        gaussians = self.scene.gaussians
        logits = gaussians.opacity_logits.where(torch.from_numpy(self._shown(display)), _UNSEEN_LOGIT)
        met = click_at(replace(gaussians, opacity_logits=logits), camera_along(origin, direction), 0, 0)
        self.ask(met if len(met.gaussians) else None, self.scale)

    def appearance(self, colouring: str, display: str) -> tuple[Colours, Opacities]:
        """Until something is selected, every display shows the whole scene."""
        colours = self._colours(colouring)
        if display == "highlighted" and self.selection.any():
            # A tint would falsify the colours of clusters and features.
            marked = colours + _TINT * (_HIGHLIGHT - colours) if colouring == RGB else colours
            colours = np.where(self.selection[:, None], marked, _DIMMED * colours)
        return colours, self.scene.gaussians.opacities.numpy() * self._shown(display)

    def status(self) -> str:
        if self.question is None:
            return f"Nothing selected, of {len(self.selection):,} Gaussians."
        asked = f'"{self.question}"' if isinstance(self.question, str) else "Click"
        return f"{asked} ({self.scale}): {self.selection.sum():,} of {len(self.selection):,} Gaussians."

    def download(self, rest: bool = False) -> tuple[str, bytes]:
        """The name and content of a .ply of the selection, or of the `rest` of the scene."""
        chosen = ~self.selection if rest else self.selection
        if not chosen.any():
            raise InputError("That file would hold no Gaussians. Change the selection.")
        asked = self.question if isinstance(self.question, str) else "click"
        words = [_slug(self.scene.name), "without" * rest, _slug(asked), self.scale]
        with TemporaryDirectory() as folder:
            path = Path(folder) / "selection.ply"
            self.scene.export(chosen, path)
            return "-".join(filter(None, words)) + ".ply", path.read_bytes()

    def _answer(self, question: Question, scale: Scale) -> Selection:
        if question is None:
            return np.zeros(len(self.scene.gaussians), bool)
        if isinstance(question, str):
            return self.scene.select(question, scale)
        return self.scene.model.select_by_click(question, scale)

    def _shown(self, display: str) -> Selection:
        if display == "highlighted" or not self.selection.any():
            return np.ones_like(self.selection)
        return self.selection if display == "alone" else ~self.selection

    def _paint(self, colouring: str) -> Colours:
        if colouring == RGB:
            return (0.5 + CONSTANT_TERM * self.scene.gaussians.sh[:, 0].numpy()).clip(0, 1)
        values = self._drawn[colouring]
        return cluster_colours(values) if values.ndim == 1 else feature_colours(values)


def _slug(text: str) -> str:
    """Letters and digits only, and few enough bytes for any file system."""
    return "-".join(re.findall(r"\w+", text)).encode()[:_NAME_LENGTH].decode(errors="ignore")
