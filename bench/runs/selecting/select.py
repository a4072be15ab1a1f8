"""Selecting an object in a user's own capture, by its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from bench.config import Scale
from bench.errors import InputError
from bench.methods.method import Selection
from bench.progress import showing_progress
from bench.runs.saved import SavedScene
from bench.runs.selecting import DEFAULT_METHOD
from bench.runs.selecting.captures import opened_with_warnings, plan_opening
from bench.runs.selecting.outputs import Outputs
from bench.store.files import user_path


@dataclass(frozen=True, eq=False)
class Selected:
    scene: SavedScene
    """It answers further texts and clicks at once."""
    text: str
    scale: str
    selection: Selection
    """A boolean for each of the scene's Gaussians; all false if nothing matched."""
    written: Outputs

    def summary(self) -> dict[str, Any]:
        record = self.scene.record
        paths = vars(self.written) | {"folder": record.folder}
        return {
            "scene": self.scene.name,
            "text": self.text,
            "method": record.method,
            "scale": self.scale,
            "selected": int(self.selection.sum()),
            "gaussians": len(self.selection),
            "views": len(self.scene.cameras),
            "psnr": self.scene.psnr,
            "warnings": self.scene.warnings,
        } | {name: path and str(path) for name, path in paths.items()}


def select(
    source: Path | str,
    text: str,
    *,
    export: Path | str | None = None,
    without: bool = False,
    masks: Path | str | None = None,
    preview: Path | str | None = None,
    scale: str = "whole",
    scene: str | None = None,
    splat: Path | str | None = None,
    method: str = DEFAULT_METHOD,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    out: Path | str | None = None,
    progress: bool = False,
) -> Selected:
    """Find what `text` names in the scene that `open_scene` makes of `source`, and write the files that are asked for.

    The arguments are those of `bench select`. Bad input raises InputError before any long work. If nothing matches,
    the selection is empty and nothing is written.
    """
    if not (text := " ".join(text.split())):
        raise InputError('The text is empty. Name the thing to select, as in "red mug".')
    if without and not export:
        raise InputError("--without chooses what --export writes. Add --export FILE.ply.")
    outputs = Outputs(*(None if path is None else user_path(path) for path in (export, masks, preview)))
    with showing_progress(progress):
        opening = plan_opening(source, scene, splat, method, preset, settings or {}, seed, device, out, scale)
        outputs.check(opening.origin, opening.inputs())
        opened = opened_with_warnings(opening)
        selection = opened.select(text, cast(Scale, scale))
        if without and selection.all():
            raise InputError(f'"{text}" selects the whole scene, so nothing is left without it. Try --scale part.')
        written = outputs if selection.any() else Outputs()
        written.write(opened, selection, text, without)
    return Selected(opened, text, scale, selection, written)
