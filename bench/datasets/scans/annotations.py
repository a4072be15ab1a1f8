"""Objects as ScanNet and ScanNet++ store them: each vertex has a segment, and each object a list of segments."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from bench.datasets.scans.files import reading


class AnnotatedObject(NamedTuple):
    label: str
    vertices: Int[np.ndarray, "members"]


def read_objects(segments_file: Path, objects_file: Path) -> tuple[int, list[AnnotatedObject]]:
    """The number of vertices, and the objects in file order."""
    with reading(segments_file, "the segment of each vertex"):
        segments = np.fromiter(json.loads(segments_file.read_bytes())["segIndices"], np.int64)
    with reading(objects_file, "the scan's annotated objects"):
        return len(segments), [
            AnnotatedObject(
                str(group["label"]).strip(), np.flatnonzero(np.isin(segments, np.fromiter(group["segments"], np.int64)))
            )
            for group in json.loads(objects_file.read_bytes())["segGroups"]
        ]
