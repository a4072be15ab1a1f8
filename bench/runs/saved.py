"""A fitted scene in a run's folder, which can be questioned long after the cache is gone."""

from dataclasses import astuple
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.config import Scale
from bench.errors import InputError, look_up
from bench.methods.method import Query, Selection, SelectsByClick, SelectsByText
from bench.oracles.priors import OraclePriors
from bench.priors.config import EmbeddingConfig
from bench.priors.pretrained import Embedder
from bench.priors.source import TextEncoder
from bench.protocols.selection import VISIBLE_WEIGHT
from bench.protocols.subject import click_at
from bench.runs.catalog import METHODS, MethodEntry
from bench.runs.lookup import find_method
from bench.runs.record import RETIRED_SETTINGS, Record, load_record, scene_folder
from bench.runs.shared import write_once
from bench.runs.sources import no_embedding
from bench.scene.camera import Camera
from bench.scene.capture import Capture, Frame
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from bench.scene.photos import storage_of
from bench.scene.storage import Storage
from bench.scene.view import Mask
from bench.splat.render import render
from bench.store.archives import opened_zip
from bench.store.cache import Arrays, Cache
from bench.store.files import user_path
from bench.store.npz import read_arrays, write_arrays

_POOR_PSNR = 16.0


def save_scene(folder: Path, capture: Capture, gaussians: Gaussians, model: Arrays, share_in: Path | None) -> None:
    """With `share_in`, a folder of runs, the large files are written there once and linked."""
    cameras = {
        "names": np.array([view.name for view in capture.views]),
        "intrinsics": np.array([astuple(view.camera)[:6] for view in capture.views]),
        "world_to_camera": np.array([view.camera.world_to_camera for view in capture.views]),
        "storages": np.array([storage_of(view).to_json() for view in capture.views]),
        "origin": capture.frame.origin,
        "unit": np.array(capture.frame.unit),
    }
    write_arrays(folder / "cameras.npz", cameras)
    geometry = [tensor.numpy() for tensor in vars(gaussians).values()], capture.frame
    write_ply = partial(write_gaussians, gaussians=gaussians, frame=capture.frame, for_2dgs=True)
    write_once(folder / "gaussians.ply", share_in, geometry, write_ply)
    write_once(folder / "model.npz", share_in, model, partial(write_arrays, arrays=model))


def _stored_arrays(path: Path) -> Arrays:
    try:
        with opened_zip(path):
            return read_arrays(path)
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Copy the run's folder again, or repeat the run.") from None


class SavedScene:
    """One scene of a finished run. A selection is a boolean for each Gaussian of its gaussians.ply.

    A record never chooses the code that is run, so a plug-in's run needs its `method` again, as `--method` took it.
    `splat` is the file that a run's Gaussians were imported from, to be read in place of their copy.
    """

    def __init__(
        self, run: Record | Path | str, scene: str, method: str | None = None, splat: Path | None = None
    ) -> None:
        self.record, self.name = run if isinstance(run, Record) else load_record(run), scene
        look_up("scene", scene, self.record.details)
        assert self.record.folder
        folder = scene_folder(self.record.folder, scene)
        if not (folder / "cameras.npz").is_file():
            raise InputError(
                f"{folder} holds no fitted scene. Give the whole folder of an open-vocabulary method's run."
            )
        entry = find_method(method, {}) if method else self._own_entry()
        self._method = entry.build(entry.config("default").changed(self._section("method")))
        self.scales: tuple[Scale, ...] = tuple(self._method.scales)
        self.model: Any = self._method.load(_stored_arrays(folder / "model.npz"))

        saved = _stored_arrays(folder / "cameras.npz")
        self.frame = Frame(saved["origin"], float(saved["unit"]))
        self.gaussians = read_gaussians(splat or folder / "gaussians.ply", self.frame)
        views = zip(saved["names"].tolist(), saved["intrinsics"].tolist(), saved["world_to_camera"], strict=True)
        self.cameras = {n: Camera(int(w), int(h), fx, fy, cx, cy, pose) for n, (w, h, fx, fy, cx, cy), pose in views}
        self._storages = dict(zip(self.cameras, saved.get("storages", ()), strict=False))

    @property
    def psnr(self) -> float | None:
        """On the withheld views, if there are any."""
        return self.record.details[self.name].facts.get("psnr")

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting a selection."""
        warnings = list(self.record.details[self.name].facts.get("left_out", []))
        if self.psnr is not None and self.psnr < _POOR_PSNR:
            warnings.append(
                f"The reconstruction is poor ({self.psnr:.1f} dB on withheld views), and selections will be too. "
                "The usual causes are wrong poses, too few photographs, blur and things that moved."
            )
        return warnings

    def select(self, text: str, scale: Scale = "whole") -> Selection:
        self._require(SelectsByText, "text")
        return self.model.select_by_text(Query(text, self._embed_text(text)), self._checked(scale))

    def click(self, view: str, x: int, y: int, scale: Scale = "whole") -> Selection:
        """(x, y) is a pixel of the undistorted view, counted from its top left."""
        self._require(SelectsByClick, "a click")
        camera = look_up("view", view, self.cameras)
        if not (0 <= x < camera.width and 0 <= y < camera.height):
            raise InputError(f"({x}, {y}) lies outside {view}, which is {camera.width}x{camera.height}.")
        return self.model.select_by_click(click_at(self.gaussians, camera, int(x), int(y)), self._checked(scale))

    def export(self, selection: Selection, path: Path | str) -> None:
        """Write the selected Gaussians as a 3DGS .ply, in the capture's own coordinates."""
        write_gaussians(user_path(path), self.gaussians[self._as_tensor(selection)], self.frame)

    def mask(self, selection: Selection, view: str) -> Mask:
        """Where the selection can be seen, on the view's image as its file stores it."""
        camera = look_up("view", view, self.cameras)
        weights = render(self.gaussians, camera, self._as_tensor(selection)[:, None].float()).image[0]
        return self.storage(view).as_stored(weights.numpy() > VISIBLE_WEIGHT)

    def storage(self, view: str) -> Storage:
        """A run that did not record it is taken to have images that were not distorted."""
        camera = look_up("view", view, self.cameras)
        recorded = self._storages.get(view)
        return Storage.from_json(recorded) if recorded else Storage((camera.width, camera.height))

    def _as_tensor(self, selection: Selection) -> torch.Tensor:
        if selection.dtype != bool or selection.shape != (len(self.gaussians),):
            raise InputError(
                f"A selection is {len(self.gaussians)} booleans, not {selection.shape} of {selection.dtype}."
            )
        return torch.from_numpy(selection)

    @cached_property
    def _embed_text(self) -> TextEncoder:
        if self.record.config.get("priors") == "oracle":
            return OraclePriors.embed_text
        if self.record.config.get("priors") == "none":
            return no_embedding
        return Embedder(EmbeddingConfig(**self._section("embeddings")), Cache(), torch.device("cpu")).embed_text

    def _own_entry(self) -> MethodEntry:
        # An external run may have any name. Its model is a table of answers, and loading it runs nothing.
        name = "external" if "method.command" in self.record.config else self.record.method
        if name not in METHODS:
            raise InputError(
                f"{self.record.folder} is a run of the plug-in '{name}', whose code a record is not trusted to name. "
                "Open it in Python as bench.SavedScene(folder, scene, method='path/to/file.py:Class')."
            )
        return METHODS[name]

    def _require(self, query: type, means: str) -> None:
        if not isinstance(self.model, query):
            raise InputError(f"'{self.record.method}' cannot select by {means}. Use another method's run.")

    def _checked(self, scale: Scale) -> Scale:
        return look_up("scale", scale, {name: name for name in self.scales})

    def _section(self, name: str) -> dict:
        settings = (item for item in self.record.config.items() if item[0] not in RETIRED_SETTINGS)
        return {key.removeprefix(f"{name}."): value for key, value in settings if key.startswith(f"{name}.")}
