"""The files that the command reads and writes. docs/own-methods.md describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from bench.methods.external.process import CommandError
from bench.methods.trained import Scan
from bench.priors.source import SegmentedView
from bench.scene.view import View
from bench.store.npy import map_npy


def save_each(folder: Path, arrays: Mapping[str, np.ndarray | None]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        if array is not None:
            np.save(folder / f"{name}.npy", array, allow_pickle=False)


def write_points(folder: Path, scan: Scan) -> None:
    """As in Pointcept's folders."""
    points = scan.points
    save_each(folder, {"coord": points.positions.astype(np.float32), "color": points.colours, "normal": scan.normals})


def write_views(folder: Path, views: Sequence[View], segmented: Sequence[SegmentedView] = ()) -> list[dict[str, Any]]:
    """Returns their part of the request. Views are numbered, since their names might tell the scene."""
    priors, described = {one.view: one for one in segmented}, []
    for number, view in enumerate(views):
        own = folder / "views" / f"{number:05}"
        own.mkdir(parents=True)
        PIL.Image.fromarray(view.image()).save(own / "image.png", compress_level=1)
        if view in priors:
            save_each(own, {"masks": priors[view].masks()[0].labels, "embeddings": priors[view].embeddings()})
        camera = {name: np.asarray(value).tolist() for name, value in asdict(view.camera).items()}
        described.append({"folder": own.relative_to(folder).as_posix(), **camera})
    return described


def read_answer(folder: Path, name: str) -> np.ndarray:
    try:
        return np.array(map_npy(folder / "output" / f"{name}.npy"))
    except FileNotFoundError:
        raise CommandError(f"The command wrote no output/{name}.npy.") from None
    except (OSError, ValueError) as error:
        raise CommandError(f"output/{name}.npy is not a NumPy array of numbers: {error}") from None
