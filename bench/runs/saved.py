"""A fitted scene in a run's folder, which can be questioned long after the cache is gone."""

from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.config import Scale
from bench.errors import InputError, look_up
from bench.methods.method import Query, Selection
from bench.oracles.priors import OraclePriors
from bench.priors.config import EmbeddingConfig
from bench.priors.pretrained import Embedder
from bench.priors.source import TextEncoder
from bench.protocols.subject import click_at
from bench.runs.catalog import METHODS
from bench.runs.record import Record, load_record, scene_folder
from bench.scene.camera import Camera
from bench.scene.capture import Capture, Frame
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from bench.store.cache import Cache, read_arrays, write_arrays
from bench.store.files import user_path


def save_cameras(folder: Path, capture: Capture) -> None:
    cameras = {
        "names": np.array([view.name for view in capture.views]),
        "intrinsics": np.array([astuple(view.camera)[:6] for view in capture.views]),
        "world_to_camera": np.array([view.camera.world_to_camera for view in capture.views]),
        "origin": capture.frame.origin,
        "unit": np.array(capture.frame.unit),
    }
    write_arrays(folder / "cameras.npz", cameras)


class SavedScene:
    """One scene of a finished run. A selection is a boolean for each Gaussian of its gaussians.ply."""

    def __init__(self, run: Record | Path | str, scene: str) -> None:
        self.record = run if isinstance(run, Record) else load_record(run)
        look_up("scene", scene, self.record.details)
        assert self.record.folder
        folder, entry = scene_folder(self.record.folder, scene), look_up("method", self.record.method, METHODS)
        if not (folder / "cameras.npz").is_file():
            raise InputError(
                f"{folder} holds no fitted scene. Give the whole folder of an open-vocabulary method's run."
            )
        self._method = entry.build(entry.config("default").changed(self._section("method")))
        self.model: Any = self._method.load(read_arrays(folder / "model.npz"))

        saved = read_arrays(folder / "cameras.npz")
        self.frame = Frame(saved["origin"], float(saved["unit"]))
        self.gaussians = read_gaussians(folder / "gaussians.ply", self.frame)
        views = zip(saved["names"].tolist(), saved["intrinsics"].tolist(), saved["world_to_camera"], strict=True)
        self.cameras = {n: Camera(int(w), int(h), fx, fy, cx, cy, pose) for n, (w, h, fx, fy, cx, cy), pose in views}

    def select(self, text: str, scale: Scale = "whole") -> Selection:
        return self.model.select_by_text(Query(text, self._embed_text(text)), self._checked(scale))

    def click(self, view: str, x: int, y: int, scale: Scale = "whole") -> Selection:
        """(x, y) is a pixel of the undistorted view, counted from its top left."""
        camera = look_up("view", view, self.cameras)
        if not (0 <= x < camera.width and 0 <= y < camera.height):
            raise InputError(f"({x}, {y}) lies outside {view}, which is {camera.width}x{camera.height}.")
        return self.model.select_by_click(click_at(self.gaussians, camera, int(x), int(y)), self._checked(scale))

    def export(self, selection: Selection, path: Path | str) -> None:
        """Write the selected Gaussians as a 3DGS .ply, in the capture's own coordinates."""
        if selection.dtype != bool or selection.shape != (len(self.gaussians),):
            raise InputError(
                f"A selection is {len(self.gaussians)} booleans, not {selection.shape} of {selection.dtype}."
            )
        write_gaussians(user_path(path), self.gaussians[torch.from_numpy(selection)], self.frame)

    @cached_property
    def _embed_text(self) -> TextEncoder:
        if self.record.config.get("priors") == "oracle":
            return OraclePriors.embed_text
        return Embedder(EmbeddingConfig(**self._section("embeddings")), Cache(), torch.device("cpu")).embed_text

    def _checked(self, scale: Scale) -> Scale:
        return look_up("scale", scale, {name: name for name in self._method.scales})

    def _section(self, name: str) -> dict:
        settings = self.record.config.items()
        return {key.removeprefix(f"{name}."): value for key, value in settings if key.startswith(f"{name}.")}
