"""The files that a selection is written to. None of them may take the place of something of the user's."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import PIL.Image
from PIL.ExifTags import Base

from bench.errors import InputError
from bench.methods.method import Selection
from bench.progress import track
from bench.runs.saved import SavedScene
from bench.runs.selecting.origin import Origin, is_named_as_splat
from bench.runs.selecting.preview import draw_preview
from bench.store.files import atomic_write, make_folder, safe_name

_SIGNATURE = "splatbench mask"


@dataclass(frozen=True)
class Outputs:
    export: Path | None = None
    masks: Path | None = None
    """A folder."""
    preview: Path | None = None

    def check(self, origin: Origin, inputs: Collection[Path]) -> None:
        """`inputs` are those that may lie outside the origin's folder."""
        if self.export:
            _check_file("--export", self.export, (".ply",), origin, inputs)
            if is_named_as_splat(self.export) and _is_same(self.export.parent, origin.folder):
                raise InputError(f"{self.export} would be taken for the capture's own splat. Choose another name.")
        if self.preview:
            _check_file("--preview", self.preview, (".jpg", ".jpeg"), origin, inputs)
            _check_apart("--preview", self.preview.parent, origin)
        if self.masks:
            _check_folder("--masks", self.masks)
            _check_apart("--masks", self.masks, origin)
            _require_own_masks(self.masks.glob("*.[pP][nN][gG]"))

    def write(self, scene: SavedScene, selection: Selection, text: str, without: bool) -> None:
        if self.export:
            scene.export(~selection if without else selection, self.export)
        if self.masks:
            _write_masks(self.masks, scene, selection)
        if self.preview:
            draw_preview(self.preview, scene, selection, text)


def _write_masks(folder: Path, scene: SavedScene, selection: Selection) -> None:
    paths = {view: folder.joinpath(*map(safe_name, f"{view}.png".split("/"))) for view in scene.cameras}
    _require_own_masks(path for path in paths.values() if os.path.lexists(path))
    for view in track(paths, "Drawing masks"):
        # With its image's tag, a mask lies over it both in programs that obey the tag and in those that do not.
        tags = PIL.Image.Exif()
        tags.update({Base.Orientation: scene.storage(view).orientation, Base.Software: _SIGNATURE})
        with atomic_write(paths[view]) as file:
            PIL.Image.fromarray(scene.mask(selection, view)).convert("L").save(file, "PNG", exif=tags)


def _check_file(option: str, path: Path, suffixes: tuple[str, ...], origin: Origin, inputs: Collection[Path]) -> None:
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{option} {path} is not a {suffixes[0]} file. Give a name that ends in {suffixes[0]}.")
    _check_folder(option, path.parent)
    if any(_is_same(path, file) for file in inputs):
        raise InputError(f"{option} {path} is an input, and is never overwritten. Choose another name.")
    parents = (*Path(os.path.normpath(path.absolute())).parents, *path.resolve().parents)
    if os.path.lexists(path) and any(_is_same(parent, origin.folder) for parent in parents):
        raise InputError(f"{path} exists, and nothing in {origin.folder} is overwritten. Choose another name.")


def _check_folder(option: str, folder: Path) -> None:
    """It is not made yet, since there may be nothing to write."""
    existing = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    make_folder(existing, f"Choose another place for {option}.")


def _check_apart(option: str, folder: Path, origin: Origin) -> None:
    if origin.photographs and _is_same(folder, origin.photographs.folder):
        raise InputError(f"Pictures in {folder} would be taken for photographs. Choose another folder for {option}.")


def _require_own_masks(paths: Iterable[Path]) -> None:
    if foreign := next((path for path in paths if not _is_own_mask(path)), None):
        raise InputError(f"{foreign} is not one of our masks, and could be overwritten. Give --masks a new folder.")


def _is_own_mask(path: Path) -> bool:
    try:
        with PIL.Image.open(path, formats=("PNG",)) as image:
            return _SIGNATURE.encode() in image.info.get("exif", b"")
    except OSError, ValueError, PIL.Image.DecompressionBombError:
        return False


def _is_same(path: Path, other: Path) -> bool:
    """Through links, and on disks that ignore case."""
    return path.exists() and other.exists() and path.samefile(other)
