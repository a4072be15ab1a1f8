"""The two lists of classes, and the table that takes an annotator's words to them."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Int

from bench.datasets.dataset import PointTruth
from bench.datasets.scans.files import read_columns
from bench.errors import InputError

LABEL_TABLE = "scannetv2-labels.combined.tsv"


@dataclass(frozen=True)
class Benchmark:
    names_by_id: dict[int, str]
    id_column: str
    """The column of the label table that holds these ids."""
    groups: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def ids(self) -> tuple[int, ...]:
        return tuple(self.names_by_id)

    def truth(self, classes: Int[np.ndarray, "points"], instances: Int[np.ndarray, "points"] | None) -> PointTruth:
        names = tuple(self.names_by_id.values())
        stuff = (names.index("wall"), names.index("floor"))
        return PointTruth(classes, names, instances, class_ids=self.ids, stuff=stuff, groups=self.groups)

    def read_label_table(self, path: Path) -> dict[str, int]:
        """The id of each raw category. The first row of a repeated one wins."""
        rows = read_columns(path, "ScanNet's label table", ["raw_category", self.id_column], delimiter="\t")
        ids: dict[str, int] = {}
        for category, text in rows:
            if not (number := re.fullmatch(r"([0-9]{1,9})(\.0*)?", text)):  # pandas writes 5 as 5.0.
                raise InputError(
                    f"{path} has {text!r} as the {self.id_column} of {category!r}. Make it a whole number, "
                    "or remove the row."
                )
            ids.setdefault(category, int(number[1]))
        return ids


NYU40_CLASSES = {
    1: "wall",
    2: "floor",
    3: "cabinet",
    4: "bed",
    5: "chair",
    6: "sofa",
    7: "table",
    8: "door",
    9: "window",
    10: "bookshelf",
    11: "picture",
    12: "counter",
    14: "desk",
    16: "curtain",
    24: "refrigerator",
    28: "shower curtain",
    33: "toilet",
    34: "sink",
    36: "bathtub",
    39: "otherfurniture",
}


def twenty_classes() -> Benchmark:
    return Benchmark(NYU40_CLASSES, "nyu40id")


@cache
def two_hundred_classes() -> Benchmark:
    rows = read_columns(Path(__file__).with_name("classes200.csv"), "the 200 classes", ["id", "name", "group"], ",")
    groups = {
        wanted: tuple(index for index, (_, _, group) in enumerate(rows) if group == wanted)
        for wanted in ("head", "common", "tail")
    }
    return Benchmark({int(id_): name for id_, name, _ in rows}, "id", groups)
