"""A study's tables, plots and pictures as files."""

import re
from collections.abc import Mapping
from pathlib import Path

from bench.reports.montage import montages
from bench.reports.plots import encoded, study_plots
from bench.reports.tables import FORMATS, Tables
from bench.store.digest import digest
from bench.store.files import atomic_write, make_folder
from bench.studies.identity import hardware_of
from bench.studies.results import Results


def stem_of(results: Results) -> str:
    """Names the study and its scenes in letters that are safe anywhere, and ends in a hash of all else."""
    conditions, scenes = results.conditions, results.scenes
    first = next((record for record in results.records if record.details), None)
    data = first and ([part.fingerprints for part in (first.training, *first.details.values()) if part], first.models)
    machine = hardware_of(first) if first and results.study.is_timed else None
    arms = [(arm.name, arm.protocol, arm.scale, arm.changes) for arm in results.arms.values()]
    code = digest(conditions.dataset, conditions.preset, arms, scenes, data, machine)[:6]
    words = [results.study.name, *scenes[:1], *[f"and-{len(scenes) - 1}"] * (len(scenes) > 1), code]
    return re.sub(r"[^A-Za-z0-9]+", "-", "-".join(word[:60] for word in words)).strip("-")


def texts_of(results: Results) -> dict[str, bytes]:
    stem, tables = stem_of(results), Tables([results])
    return {f"{stem}.{form}": tables.text(form).encode() for form in FORMATS}


def pictures_of(results: Results) -> dict[str, bytes]:
    drawn = {end: encoded(plot, "png", "pdf") for end, plot in study_plots(results).items()}
    plots = {f"{end}.{form}": content for end, files in drawn.items() for form, content in files.items()}
    sheets = {f"{end}.jpg": content for end, content in montages(results).items()}
    return {stem_of(results) + end: content for end, content in (plots | sheets).items()}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for parent in sorted({(folder / name).parent for name in files}):
        make_folder(parent, "Choose another folder.")
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
