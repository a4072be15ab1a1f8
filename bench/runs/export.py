"""Writing GCept's Gaussians for people who train in Pointcept."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.methods.gcept.export import write_pointcept
from bench.progress import showing_progress, track
from bench.runs.catalog import DATASETS
from bench.runs.devices import choose_device
from bench.runs.plan import chosen_scenes, make_plan
from bench.runs.scans import Scans
from bench.runs.stages import Stages
from bench.store.cache import Cache
from bench.store.files import make_folder, safe_name, user_path


def export_gaussians(
    dataset: str,
    out: Path | str,
    *,
    data: Path | str | None = None,
    scenes: Sequence[str] | str = (),
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    progress: bool = False,
) -> list[Path]:
    """Fit each scan of the split as `gcept` would, and write it to a new folder `out`/SPLIT/SCAN."""
    plan = make_plan("gcept", dataset, Path(data) if data else None, None, preset, "whole", settings or {}, 0)
    config, split = plan.settings.method, user_path(out) / plan.settings.data.split
    folders = {name: split / safe_name(name) for name in chosen_scenes(plan.dataset, scenes)}
    # Pointcept's own folders have the same file names.
    if taken := [folder for folder in folders.values() if folder.exists()]:
        raise InputError(f"{taken[0]} exists, and nothing is overwritten. Choose another folder with --out.")
    make_folder(split, "Choose another folder with --out.")
    scans, cache = Scans(plan.dataset, config.geometry, choose_device(device)), Cache()
    with showing_progress(progress):
        for name in track(folders, "Checking inputs"):
            scans.capture(name)
        for name, folder in folders.items():
            capture = scans.capture(name)
            _, fitted = scans.prepare(capture, Stages(cache, name))
            is_labelled = plan.protocol.truth(plan.dataset, name) is not None
            source = scans.labelled(name, fitted) if is_labelled else scans.scan(capture, fitted)
            write_pointcept(folder, source, config, DATASETS[dataset].pointcept_labels)
    return list(folders.values())
