"""What a user's path holds: a run, a posed capture or plain photographs, and perhaps a trained splat."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from bench.errors import InputError, abridged
from bench.progress import note
from bench.runs.record import Record, load_record
from bench.scene.read import holds_capture
from bench.scene.unposed import Photographs, find_photographs
from bench.store.files import user_path

_CHECKPOINTS = "point_cloud/iteration_*/point_cloud.ply"
# Not every .ply, since a selection that was exported beside the capture would be taken for the whole scene.
_SPLAT_NAMES = ("point_cloud.ply", "splat.ply", "gaussians.ply", "*.compressed.ply", "*.splat")
_SPLAT_SUFFIXES = (".ply", ".splat")
_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Origin:
    folder: Path
    record: Record | None = None
    """If it is a run's folder."""
    photographs: Photographs | None = None
    """If they have yet to be posed."""
    splat: Path | None = None
    is_splat_found: bool = False
    """As opposed to named by the user."""


def find_origin(source: Path | str, splat: Path | str | None) -> Origin:
    """A `splat` of None is looked for beside a posed capture, and an empty one is not."""
    folder, named = _folder(user_path(source)), _splat_file(user_path(splat)) if splat else None
    if (folder / "record.json").is_file():
        return Origin(folder, record=load_record(folder), splat=named)
    if holds_capture(folder):
        found = _splat_in(folder) if splat is None else None
        return Origin(folder, splat=named or found, is_splat_found=found is not None)
    if checkpoint := _last_checkpoint(folder):
        return Origin(_trained_on(folder), splat=checkpoint if splat is None else named)
    if not (photographs := find_photographs(folder)):
        raise InputError(_why_empty(folder))
    if named:
        raise InputError(
            f"{folder} holds no camera poses, and new ones would not be in the frame of {named}. "
            "Give the capture that the splat was trained on, or leave out --splat."
        )
    if holds_capture(folder.resolve().parent):
        note(f"{folder.resolve().parent} has poses. Give that folder to use them in place of new ones.")
    return Origin(folder, photographs=photographs)


def is_named_as_splat(path: Path) -> bool:
    return any(path.match(pattern) for pattern in _SPLAT_NAMES)


def unclaimed_splats(folder: Path) -> list[Path]:
    """Files that hold Gaussians, but are not named as a whole scene is."""

    def holds_gaussians(path: Path) -> bool:
        with path.open("rb") as file:
            return re.search(rb"\b(scale_0|packed_position)\b", file.read(_HEADER_BYTES)) is not None

    readable = (path for path in sorted(folder.glob("[!.]*.ply")) if path.is_file() and os.access(path, os.R_OK))
    return [path for path in readable if not is_named_as_splat(path) and holds_gaussians(path)]


def _folder(source: Path) -> Path:
    if source.is_dir():
        return source
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a capture, a folder of photographs or a run's folder.")
    if source.name in ("record.json", "transforms.json"):
        return source.parent
    if source.suffix.lower() in _SPLAT_SUFFIXES:
        raise InputError(
            f"{source} alone is not enough, since objects are found in the photographs. "
            f"Give the capture that it was trained on, with --splat {source}."
        )
    raise InputError(f"{source} is a file. Give a capture, a folder of photographs or a run's folder.")


def _splat_file(path: Path) -> Path:
    if path.is_file():
        return path
    if not (found := _splat_in(path)):
        cause = f"holds no {_CHECKPOINTS}" if path.is_dir() else "does not exist"
        raise InputError(f"The splat {path} {cause}. Give a .ply or .splat file, or the output folder of 3DGS or 2DGS.")
    return found


def _splat_in(folder: Path) -> Path | None:
    """Where trainers and editors leave one."""
    checkpoints = map(_last_checkpoint, (folder, folder / "output", *sorted(folder.glob("output/*"))))
    files = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in _SPLAT_SUFFIXES and path.is_file())
    found = [*filter(None, checkpoints), *filter(is_named_as_splat, files)]
    if len(found) > 1:
        raise InputError(f"{folder} holds several splats: {abridged(found)}. Choose one with --splat.")
    return found[0] if found else None


def _last_checkpoint(folder: Path) -> Path | None:
    return next(reversed(natsorted(folder.glob(_CHECKPOINTS))), None)


def _trained_on(output: Path) -> Path:
    """3DGS notes it in cfg_args, which is Python, and so is searched and never run."""
    file = output / "cfg_args"
    noted = re.search(r"source_path='([^'\0]+)'", file.read_text("utf-8", "replace") if file.is_file() else "")
    if not (noted and holds_capture(Path(noted[1]))):
        whereabouts = f", which is no longer at {noted[1]}" if noted else ""
        raise InputError(
            f"{output} holds a trained splat but not its capture{whereabouts}. Give the capture, with --splat {output}."
        )
    return Path(noted[1])


def _why_empty(folder: Path) -> str:
    inside = (path for path in natsorted(folder.glob("[!.]*/")) if holds_capture(path) or any(path.glob("record.json")))
    if candidates := list(inside):
        return f"{folder} is a folder of captures or runs. Give one of them: {abridged(candidates, 3)}."
    return (
        f"{folder} holds no photographs, camera poses or run. Give a folder of JPEG or PNG files, "
        "or one with a transforms.json or a COLMAP model in sparse/."
    )
