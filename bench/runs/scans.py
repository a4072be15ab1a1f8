"""A dataset's scans as trained methods get them, with their Gaussians fitted through the cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from jaxtyping import Float

from bench.errors import InputError
from bench.methods.trained import LabelledScan, Scan
from bench.runs.plan import SCENES_KEPT
from bench.runs.stages import Stages
from bench.scene.capture import Capture
from bench.splat.config import SCAN_FIT_VERSION, ScanFitConfig
from bench.splat.scan_fit import FittedScan, check_scan, fit_scan
from bench.store.cache import Entry
from bench.store.digest import digest


@dataclass(frozen=True)
class Scans:
    dataset: Any
    geometry: ScanFitConfig | None
    device: torch.device
    with_views: bool = False

    @cached_property
    def capture(self) -> Callable[[str], Capture]:
        return lru_cache(SCENES_KEPT)(self._checked_capture)

    @cached_property
    def _normals(self) -> Callable[[str], Float[np.ndarray, "points 3"]]:
        return lru_cache(SCENES_KEPT)(self.dataset.normals)

    def _checked_capture(self, name: str) -> Capture:
        capture = self.dataset.capture(name)
        if not capture.is_scan:
            raise InputError(f"{name} has sparse points, not a scan's vertices. Add --set data.scan=true.")
        if self.geometry:
            check_scan(capture)
        if self.with_views and not capture.views:
            raise InputError(f"{name} has no posed images, which this method reads. Add its images and their poses.")
        return capture

    def prepare(self, capture: Capture, stages: Stages) -> tuple[str, Entry | None]:
        """A hash of all that a method will see of the scan, and its Gaussians if the method needs them."""
        normals, config = self._normals(capture.name), self.geometry
        if config is None:
            return digest(capture.fingerprint() if self.with_views else capture.points, normals), None
        inputs = (SCAN_FIT_VERSION, capture.fingerprint(), normals, config)
        entry = stages.run("geometry", inputs, lambda: fit_scan(capture, normals, config, self.device).arrays())
        return entry.key, entry

    def scan(self, capture: Capture, fitted: Entry | None) -> Scan:
        scan = Scan(capture.points, self._normals(capture.name), views=capture.views if self.with_views else ())
        return replace(scan, gaussians=FittedScan.from_arrays(fitted.load())) if fitted else scan

    def labelled(self, name: str, fitted: Entry | None) -> LabelledScan:
        truth = self.dataset.point_truth(name)
        return LabelledScan(name, self.scan(self.capture(name), fitted), truth.classes, truth.instances)
