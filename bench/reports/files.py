"""A study's tables, plots and pictures as files."""

import re
from pathlib import Path

from bench.reports.tables import FORMATS, Tables
from bench.store.digest import digest
from bench.store.files import atomic_write, make_folder
from bench.studies.identity import hardware_of
from bench.studies.results import Results


def stem_of(results: Results) -> str:
    """Names the study and its scenes in letters that are safe anywhere, LaTeX's \\input included."""
    conditions, scenes = results.conditions, results.scenes
    first = next((record for record in results.records if record.details), None)
    data = first and [first.details[name].fingerprints.get("truth") for name in sorted(first.details)]
    machine = hardware_of(first) if first and results.study.is_timed else None
    code = digest(conditions.dataset, conditions.preset, sorted(map(str, results.arms.values())), scenes, data, machine)
    words = [results.study.name, *scenes[:1], *[f"and-{len(scenes) - 1}"] * (len(scenes) > 1), code[:4]]
    return re.sub(r"[^A-Za-z0-9]+", "-", "-".join(words)).strip("-")


def save_study(results: Results, folder: Path) -> Path:
    """Returns the files' path without a suffix."""
    make_folder(folder, "Choose another folder.")
    stem = folder / stem_of(results)
    for form in FORMATS:
        write(stem.with_suffix(f".{form}"), Tables([results]).text(form).encode())
    return stem


def write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
