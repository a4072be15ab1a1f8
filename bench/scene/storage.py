"""How an image file holds a view's pixels, so that masks can be laid over the file without it."""

import json
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import PIL.Image
from PIL.Image import Transpose

if TYPE_CHECKING:
    from bench.scene.lens import Lens

Size = tuple[int, int]
"""Width and height."""

UPRIGHT = 1
# By EXIF orientation: what shows the stored pixels upright, and what stores the upright ones.
TURNS = {
    2: (Transpose.FLIP_LEFT_RIGHT, Transpose.FLIP_LEFT_RIGHT),
    3: (Transpose.ROTATE_180, Transpose.ROTATE_180),
    4: (Transpose.FLIP_TOP_BOTTOM, Transpose.FLIP_TOP_BOTTOM),
    5: (Transpose.TRANSPOSE, Transpose.TRANSPOSE),
    6: (Transpose.ROTATE_270, Transpose.ROTATE_90),
    7: (Transpose.TRANSVERSE, Transpose.TRANSVERSE),
    8: (Transpose.ROTATE_90, Transpose.ROTATE_270),
}


@dataclass(frozen=True)
class Storage:
    size: Size
    """The file's, which may be larger than the view's."""
    lens: Lens | None = None
    orientation: int = UPRIGHT
    """The file's EXIF tag."""
    is_turned: bool = False
    """Whether the view obeys that tag."""

    def as_stored(self, pixels: np.ndarray) -> np.ndarray:
        """By nearest pixel, so that it suits masks and indices."""
        image = PIL.Image.fromarray(self.lens.distort(pixels) if self.lens else pixels)
        if self.is_turned:
            image = image.transpose(TURNS[self.orientation][1])
        return np.array(image.resize(self.size, PIL.Image.Resampling.NEAREST))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> Storage:
        from bench.scene.lens import Lens  # It imports pycolmap, which reading an image should not wait for.

        fields = json.loads(text)
        lens = fields["lens"] and Lens(**fields["lens"] | {"params": tuple(fields["lens"]["params"])})
        return Storage(**fields | {"size": tuple(fields["size"]), "lens": lens})
