"""LERF-OVS, and any captures laid out like it."""

import os
import shlex
from pathlib import Path
from typing import Literal

from natsort import natsorted

from bench.config import Config
from bench.datasets.dataset import LabelledFrame
from bench.datasets.lerf_labels import label_files, read_labels
from bench.errors import InputError, abridged, unknown_name
from bench.scene.capture import Capture
from bench.scene.read import holds_capture, read_capture
from bench.store.files import plain_name

OFFICIAL_SCENES = ("figurines", "ramen", "teatime", "waldo_kitchen")
OFFICIAL_PAIRS = 208
"""The (frame, query) pairs that papers score on those scenes."""

DOWNLOAD_URL = (
    "https://drive.usercontent.google.com/download?id=1QF1Po5p5DwTjFHu6tnTeYs_G0egMVmHt&export=download&confirm=t"
)
MANUAL_ROUTE = """\
LangSplat's README (https://github.com/minghanqin/LangSplat) links to the data on Google Drive:
  https://drive.google.com/file/d/1QF1Po5p5DwTjFHu6tnTeYs_G0egMVmHt/view
Unzip it so that it looks like this, or pass its folder with --data:
  {root}/
    figurines/images/frame_00001.jpg ...
    figurines/sparse/0/cameras.bin, images.bin, points3D.bin
    label/figurines/frame_00041.json ...
    and likewise ramen, teatime and waldo_kitchen"""


class LerfOvsConfig(Config):
    split: Literal["all", "official"] = "all"
    """Every scene in the folder, or the four that papers report, which must then all be there."""


class LerfOvs:
    """Captures in <root>/<scene>/ and polygons in <root>/label/<scene>/. A scene may have either without the other."""

    def __init__(self, root: Path, config: LerfOvsConfig = LerfOvsConfig()) -> None:  # noqa: B008 (it is immutable)
        self.root = root
        self.config = config
        self._scenes = _scenes_in(root)
        if not self._scenes:
            raise InputError(_why_no_scenes(root))

    def scene_names(self) -> list[str]:
        return list(OFFICIAL_SCENES if self.config.split == "official" else self._scenes)

    def folder(self, scene: str) -> Path:
        if scene in self._scenes:
            return self.root / scene
        if scene in self.scene_names():
            raise InputError(
                f"{self.root} lacks the official scene '{scene}'. Put it there, or set the split to 'all' "
                "to take the scenes that it has."
            )
        raise unknown_name("scene", scene, self._scenes)

    def capture(self, scene: str) -> Capture:
        capture = read_capture(self.folder(scene))
        for path in self.label_files(scene):
            check_labels_fit(path, read_labels(path), capture)
        return capture

    def labelled_frames(self, scene: str) -> list[LabelledFrame]:
        return [read_labels(path) for path in self.label_files(scene)]

    def label_files(self, scene: str) -> list[Path]:
        """From the folder of the scene's name, if need be in another case or Unicode form."""
        exact = self.root / "label" / self.folder(scene).name
        alike = [folder for folder in _subfolders(exact.parent) if plain_name(folder.name) == plain_name(scene)]
        return label_files(exact if exact in alike or not alike else alike[0])


def check_labels_fit(path: Path, frame: LabelledFrame, capture: Capture) -> None:
    """Refuse the `frame` read from `path` unless the capture has a view of its name and size."""
    cameras = {view.name: view.camera for view in capture.views}
    if frame.view not in cameras:
        raise InputError(
            f"{path} labels '{frame.view}', which is not among the posed views of {capture.name} "
            f"({abridged(cameras, 3)}). Name the file after its image, or remove it."
        )
    camera = cameras[frame.view]
    for height, width in {mask.shape for mask in frame.masks.values()} - {(camera.height, camera.width)}:
        raise InputError(
            f"{path} labels {width}x{height} pixels, but its image is {camera.width}x{camera.height}. "
            "Use the images that were labelled, or rescale the labels to match."
        )


def _scenes_in(root: Path) -> list[str]:
    # The sub-folders of a capture are not scenes, though COLMAP leaves a second model in distorted/.
    captures = [] if holds_capture(root) else filter(holds_capture, _subfolders(root))
    names = {folder.name for folder in captures}
    unmatched = {folder.name for folder in _subfolders(root / "label")} - names
    return natsorted(names | {name for name in unmatched if plain_name(name) not in map(plain_name, names)})


def _subfolders(folder: Path) -> list[Path]:
    visible = (path for path in folder.glob("[!.]*") if path.name != "__MACOSX")
    return sorted(path for path in visible if path.is_dir() and os.access(path, os.R_OK | os.X_OK))


def _why_no_scenes(root: Path) -> str:
    parent = Path(os.path.normpath(root.absolute())).parent
    if holds_capture(root):
        return f"{root} is one scene, not a folder of scenes. Pass --data {parent} --scene {root.resolve().name}."
    if root.name == "label" and _subfolders(root):
        return f"{root} holds only the labels. Pass the folder above it: --data {parent}."
    if nested := [folder for folder in _subfolders(root) if _scenes_in(folder)]:
        return f"The scenes are one folder below {root}. Pass " + " or ".join(f"--data {path}" for path in nested) + "."
    cause = "holds no scenes" if root.is_dir() else "is not a folder" if root.exists() else "does not exist"
    return (
        f"LERF-OVS was not found: {root} {cause}.\n"
        f"Download it with `bench data get lerf_ovs --data {shlex.quote(str(root))}`, or by hand.\n"
        + MANUAL_ROUTE.format(root=root)
    )
