"""The record of a run: one JSON file that says what was measured, on what, with what, and at what cost."""

import os
import platform
import uuid
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from bench.config import Scale
from bench.oracles.diagnosis import Diagnosis
from bench.protocols.protocol import Metrics
from bench.scene.json_files import read_json
from bench.store.cost import Cost
from bench.store.digest import code_digest
from bench.store.files import atomic_write, make_folder, safe_name, user_path

RETIRED_SETTINGS = {"method.vote_doubt": 0.1}
"""Those that only stored records have, with the defaults that they had."""
_FILE = "record.json"
_PACKAGES = ("splatbench", "torch", "numpy", "numba", "scipy", "transformers", "opencv-python-headless", "gsplat")


class SceneDetails(BaseModel):
    groups: dict[str, Metrics] = {}
    rows: list[dict[str, Any]] = []
    """One for each query or class."""
    facts: dict[str, Any] = {}
    """Views used, withheld and dropped, the number of Gaussians, and their PSNR on the withheld views."""
    fingerprints: dict[str, str] = {}
    stages: dict[str, Cost] = {}
    oracle_diagnosis: Diagnosis | None = None


class Record(BaseModel):
    format: Literal[1] = 1
    method: str
    dataset: str
    protocol: str
    scale: Scale | None
    metrics: Metrics = {}
    """Fractions. Empty if a scene failed, so that part of a run cannot pass for all of it."""
    groups: dict[str, Metrics] = {}
    rows: list[dict[str, Any]] = []
    scenes: dict[str, Metrics] = {}
    oracle_diagnosis: Diagnosis | None = None
    """Where the IoU was lost. It uses the truth, and has no effect on `metrics`."""
    stages: dict[str, Cost] = {}
    """Summed over the scenes."""
    failed: dict[str, str] = {}
    """The error of each scene that had one."""
    unlabelled: list[str] = []
    left_out: list[str] = []
    """Scenes of the dataset that were not asked for."""
    official_scenes: int | None = None
    """How many scenes the split has in the papers, if they report it."""
    caveats: list[str] = []
    """What else a reader must know before quoting it."""
    oracle: bool = False
    reimplementation: bool = False
    preset: str | None = None
    seed: int | None = None
    protocol_version: int
    method_version: int | None = None
    geometry_version: int = 1
    """Of the fit of the Gaussians, if the run has one."""
    masks_version: int = 1
    """Of the way that SAM is prompted, if the run uses it."""
    config: dict[str, Any] = {}
    changed: list[str] = []
    """The keys of `config` that differ from the preset."""
    models: dict[str, str] = {}
    environment: dict[str, Any] = {}
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    training: SceneDetails | None = None
    """Of a trained method's train split."""
    details: dict[str, SceneDetails] = {}
    folder: Path | None = Field(None, exclude=True)
    """Where it was saved or read from."""

    def make_folder(self, out: Path) -> Path:
        """A new folder under `out`. No run ever writes into another's."""
        parts = (self.method, self.dataset, f"{self.created:%Y%m%d-%H%M%S}", uuid.uuid4().hex[:4])
        self.folder = user_path(out) / safe_name("-".join(parts))
        make_folder(self.folder, "Choose another folder with --out.")
        return self.folder

    def save(self) -> None:
        assert self.folder
        with atomic_write(self.folder / _FILE) as file:
            file.write(self.model_dump_json(indent=1).encode() + b"\n")


def scene_folder(run_folder: Path, scene: str) -> Path:
    return run_folder / "scenes" / safe_name(scene)


def load_record(path: Path | str) -> Record:
    """`path` is a run's folder, or the record in it."""
    path = user_path(path)
    file = path / _FILE if path.is_dir() else path
    record = read_json(file, Record, "a record of this version of splatbench")
    record.folder = file.parent
    return record


def environment() -> dict[str, Any]:
    return software() | machine()


def software() -> dict[str, Any]:
    return {
        "code": code_digest(),
        "python": platform.python_version(),
        "packages": {name: found for name in _PACKAGES if (found := installed_version(name))},
    }


def machine() -> dict[str, Any]:
    return {"platform": platform.platform(), "cores": os.cpu_count()}


@cache
def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
