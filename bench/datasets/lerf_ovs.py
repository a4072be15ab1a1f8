"""LERF-OVS, and any captures laid out like it."""

import os
from pathlib import Path

from natsort import natsorted

from bench.datasets.dataset import LabelledFrame
from bench.datasets.lerf_labels import label_files, read_labels
from bench.errors import InputError, abridged, unknown_name
from bench.scene.capture import Capture
from bench.scene.read import holds_capture, read_capture

OFFICIAL_SCENES = ("figurines", "ramen", "teatime", "waldo_kitchen")

_HOW_TO_GET = """\
LangSplat's README (https://github.com/minghanqin/LangSplat) links to the data on Google Drive:
  https://drive.google.com/file/d/1QF1Po5p5DwTjFHu6tnTeYs_G0egMVmHt/view
Unzip it so that it looks like this, or pass its folder with --data:
  {root}/
    figurines/images/frame_00001.jpg ...
    figurines/sparse/0/cameras.bin, images.bin, points3D.bin
    label/figurines/frame_00041.json ...
    and likewise ramen, teatime and waldo_kitchen"""


class LerfOvs:
    """Captures in <root>/<scene>/ and polygons in <root>/label/<scene>/. A scene may have either without the other."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._scenes = _scenes_in(root)
        if not self._scenes:
            raise InputError(_why_no_scenes(root))

    def scene_names(self) -> list[str]:
        return list(self._scenes)

    def folder(self, scene: str) -> Path:
        if scene not in self._scenes:
            raise unknown_name("scene", scene, self._scenes)
        return self.root / scene

    def capture(self, scene: str) -> Capture:
        capture = read_capture(self.folder(scene))
        for path in self._label_files(scene):
            _check_labels_fit(path, capture)
        return capture

    def labelled_frames(self, scene: str) -> list[LabelledFrame]:
        return [read_labels(path) for path in self._label_files(scene)]

    def _label_files(self, scene: str) -> list[Path]:
        return label_files(self.root / "label" / self.folder(scene).name)


def _check_labels_fit(path: Path, capture: Capture) -> None:
    frame = read_labels(path)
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
    return natsorted({folder.name for folder in (*captures, *_subfolders(root / "label"))})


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
    return f"LERF-OVS was not found: {root} {cause}.\n{_HOW_TO_GET.format(root=root)}"
