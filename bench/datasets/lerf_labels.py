"""LERF-OVS's label files: one JSON file of polygons for each labelled frame."""

import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from natsort import natsorted
from pydantic import BaseModel, Field

from bench.config import SCALES, Scale
from bench.datasets.dataset import LabelledFrame
from bench.errors import InputError
from bench.scene.json_files import read_json
from bench.scene.view import Mask

_MAX_SIDE = 16_384
_MAX_MASK_PIXELS = 2 * 10**9
_Side = Annotated[int, Field(gt=0, le=_MAX_SIDE)]
_Coordinate = Annotated[float, Field(ge=-2 * _MAX_SIDE, le=2 * _MAX_SIDE, allow_inf_nan=False)]


class _Info(BaseModel):
    width: _Side
    height: _Side


class _Polygon(BaseModel):
    category: str = Field(pattern=r"\S")
    segmentation: list[tuple[_Coordinate, _Coordinate]] = Field(min_length=1)
    bbox: tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate] | None = None
    note: str | None = None

    @property
    def box(self) -> tuple[float, ...]:
        return self.bbox or (*np.min(self.segmentation, axis=0), *np.max(self.segmentation, axis=0))


class _Labels(BaseModel):
    info: _Info
    objects: list[_Polygon]


def label_files(folder: Path) -> list[Path]:
    """In the natural order of their views; none if there is no such folder."""
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() == ".json")
    return natsorted(files, key=lambda path: path.stem)


def read_labels(path: Path) -> LabelledFrame:
    labels = read_json(path, _Labels, "a LERF-OVS label file")
    queries: dict[str, list[_Polygon]] = defaultdict(list)
    for polygon in labels.objects:
        # A stray space does not make another query, and neither does an accent that was saved apart from its letter.
        queries[unicodedata.normalize("NFC", " ".join(polygon.category.split()))].append(polygon)
    if len(queries) * labels.info.width * labels.info.height > _MAX_MASK_PIXELS:
        raise InputError(
            f"{path} has {len(queries)} queries of {labels.info.width}x{labels.info.height} pixels, over the limit of "
            f"{_MAX_MASK_PIXELS:,} pixels in all. Correct the size under 'info', or label smaller images."
        )
    masks = {query: _filled(polygons, labels.info) for query, polygons in queries.items()}
    for query, mask in masks.items():
        if not mask.any():
            raise InputError(
                f"'{query}' in {path} lies outside the frame's {labels.info.width}x{labels.info.height} pixels. "
                "Correct its polygon, or the size under 'info'."
            )
    return LabelledFrame(
        view=path.stem,
        masks=masks,
        kinds={query: kind for query, polygons in queries.items() if (kind := _kind(path, polygons))},
        boxes={query: np.array([polygon.box for polygon in polygons]) for query, polygons in queries.items()},
    )


def _filled(polygons: list[_Polygon], info: _Info) -> Mask:
    """As LangSplat fills them: vertices truncated, outlines included, one at a time so that overlaps stay filled."""
    mask = np.zeros((info.height, info.width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.array(polygon.segmentation).astype(np.int32)], 1)
    return mask.view(bool)


def _kind(path: Path, polygons: list[_Polygon]) -> Scale | None:
    notes = {(polygon.note or "").strip().lower() for polygon in polygons}
    kinds = [scale for scale in SCALES if scale in notes]
    if len(kinds) > 1:
        raise InputError(
            f"'{polygons[0].category}' in {path} is noted as {' and as '.join(kinds)}. Give its polygons one 'note'."
        )
    return kinds[0] if kinds else None
