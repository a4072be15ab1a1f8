"""A dataset's scans as trained methods get them, with their Gaussians fitted through the cache."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from bench.errors import InputError
from bench.methods.trained import LabelledScan, Scan
from bench.runs.stages import Stages
from bench.scene.capture import Capture
from bench.splat.config import ScanFitConfig
from bench.splat.scan_fit import FittedScan, check_scan, fit_scan
from bench.store.cache import Entry
from bench.store.digest import digest

_GEOMETRY_VERSION = 1


@dataclass(frozen=True)
class Scans:
    dataset: Any
    geometry: ScanFitConfig | None
    device: torch.device

    def capture(self, name: str) -> Capture:
        capture = self.dataset.capture(name)
        if not capture.is_scan:
            raise InputError(f"{name} has sparse points, not a scan's vertices. Add --set data.scan=true.")
        if self.geometry:
            check_scan(capture)
        return capture

    def prepare(self, capture: Capture, stages: Stages) -> tuple[str, Entry | None]:
        """A hash of all that a method will see of the scan, and its Gaussians if the method needs them."""
        normals, config = self.dataset.normals(capture.name), self.geometry
        if config is None:
            return digest(capture.points, normals), None
        inputs = (_GEOMETRY_VERSION, capture.fingerprint(), normals, config)
        entry = stages.run("geometry", inputs, lambda: fit_scan(capture, normals, config, self.device).arrays())
        return entry.key, entry

    def scan(self, capture: Capture, fitted: Entry | None) -> Scan:
        scan = Scan(capture.points, self.dataset.normals(capture.name))
        return replace(scan, gaussians=FittedScan.from_arrays(fitted.load())) if fitted else scan

    def labelled(self, name: str, fitted: Entry | None) -> LabelledScan:
        truth = self.dataset.point_truth(name)
        return LabelledScan(name, self.scan(self.dataset.capture(name), fitted), truth.classes, truth.instances)
