"""What a dataset offers. Each kind of truth is its own protocol, so a scoring rule can ask for the one it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int

from bench.config import Scale
from bench.scene.capture import Capture
from bench.scene.view import Mask


class Dataset(Protocol):
    """Opening one is cheap: scenes are read one at a time, and truth without images or cameras."""

    def scene_names(self) -> list[str]: ...

    def capture(self, scene: str) -> Capture:
        """The posed images, already checked. Raises InputError if they cannot be used."""


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    view: str
    """The name of the view that it labels."""
    masks: Mapping[str, Mask]
    """The visible pixels of each text query, on the image as it is stored."""
    kinds: Mapping[str, Scale] = field(default_factory=dict)
    """Whether a query names a whole or a part, where the labels say so."""
    boxes: Mapping[str, Float[np.ndarray, "boxes 4"]] = field(default_factory=dict)
    """(x0, y0, x1, y1) of each instance of a query, edges included."""


@runtime_checkable
class HasLabelledFrames(Protocol):
    def labelled_frames(self, scene: str) -> list[LabelledFrame]:
        """In capture order; none if the scene has no labels."""


@dataclass(frozen=True, eq=False)
class Segments:
    """The true segmentation of a whole view."""

    labels: Int[np.ndarray, "3 height width"]
    """Indices into `names` at whole, part and subpart scale; -1 is nothing. An undivided thing keeps its index."""
    names: tuple[str, ...]


@runtime_checkable
class HasSegments(Protocol):
    def segments(self, scene: str, view: str) -> Segments: ...


@dataclass(frozen=True, eq=False)
class PointTruth:
    classes: Int[np.ndarray, "points"]
    """Indices into `class_names`, in the order of the capture's points; -1 is ignored."""
    class_names: tuple[str, ...]
    instances: Int[np.ndarray, "points"] | None = None
    """Objects of classes off the list have ids too. -1 is unannotated; None if the files hold no instances."""
    class_ids: tuple[int, ...] | None = None
    """What the benchmark's submission files call each class; None if they use its index."""
    stuff: tuple[int, ...] = ()
    """The classes that instance benchmarks leave out, such as wall and floor."""
    groups: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Sets of classes that get a mean of their own, such as ScanNet200's head, common and tail."""
    all_classes: Int[np.ndarray, "points labels"] | None = None
    """Where objects overlap (ScanNet++), every class of each point, padded with -1."""
    masked: Int[np.ndarray, "masked"] | None = None
    """The points that the official scorer leaves out (ScanNet++); None if the files hold no such list."""

    @property
    def things(self) -> tuple[int, ...]:
        """The classes whose instances are scored."""
        return tuple(index for index in range(len(self.class_names)) if index not in self.stuff)


@runtime_checkable
class HasPointTruth(Protocol):
    def point_truth(self, scene: str) -> PointTruth: ...


@runtime_checkable
class HasNormals(Protocol):
    def normals(self, scene: str) -> Float[np.ndarray, "points 3"]:
        """Of the capture's points, in their order: unit length, or zero where unknown. They are input, not truth."""


@runtime_checkable
class HasTestSplit(Protocol):
    """A benchmark that keeps the labels of its test scans, and scores submissions itself."""

    @property
    def hides_labels(self) -> bool:
        """Whether the chosen split is that one."""

    def blank_truth(self, scene: str) -> PointTruth:
        """The benchmark's classes, with every point of the scan unlabelled."""
