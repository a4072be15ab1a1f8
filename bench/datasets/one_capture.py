"""A user's own capture, as a dataset of one scene with no labels."""

from collections.abc import Callable
from functools import cache

from bench.datasets.dataset import LabelledFrame
from bench.scene.capture import Capture


class OneCapture:
    def __init__(self, name: str, read: Callable[[], Capture]) -> None:
        self.name, self._read = name, cache(read)

    def scene_names(self) -> list[str]:
        return [self.name]

    def capture(self, scene: str) -> Capture:
        return self._read()

    def labelled_frames(self, scene: str) -> list[LabelledFrame]:
        return []
