"""Where to prompt SAM next: at the cells of its feature map that no prompt so far stands for.

Two cells are likely to give the same masks if they are alike in SAM's features, in colour and in place, and lie in the
same smallest mask. Choosing the cells that best stand for the rest is facility location, solved greedily.
"""

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from bench.scene.view import Image

# The differences that count as much as a unit of difference between features, which have unit length.
_COLOUR_UNIT = 150.0  # in 8-bit Lab
_PLACE_UNIT = 200 / 256  # of the image's longer side
_RARITY = 0.8  # at 0 every cell is worth the same, and at 1 every thing, however small
_BARE_WORTH = 1.5  # of a cell that no mask covers
_MIN_GAIN = 0.25  # a lone cell that nothing stands for gives 0.57


class Prompter:
    def __init__(self, image: Image, features: Float[Tensor, "rows columns c"]) -> None:
        shape = np.array(image.shape[:2])
        centres = (np.indices(features.shape[:2]).reshape(2, -1).T + 0.5) / features.shape[:2]
        self._pixels = (centres * shape).astype(int)
        colours = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2Lab).astype(np.float32), (0, 0), 1)
        plain = np.hstack([colours[*self._pixels.T] / _COLOUR_UNIT, self._pixels / shape.max() / _PLACE_UNIT])
        features = functional.normalize(features.flatten(0, 1) - features.mean((0, 1)))
        cells = torch.hstack([features, torch.from_numpy(plain).to(features)])
        self._likeness = torch.cdist(cells, cells).square_().neg_().exp_()
        self._tried: list[int] = []

    def next_points(self, smallest: Int[np.ndarray, "h w"], count: int) -> Float[np.ndarray, "points 2"]:
        """At most `count` new (x, y) points, as shares of the image's width and height.

        `smallest` numbers the smallest mask over each pixel, from 1.
        """
        regions = torch.from_numpy(smallest[*self._pixels.T]).to(self._likeness.device)
        likeness = self._likeness.where(regions[:, None] == regions, 0)
        worth = torch.where(regions == 0, _BARE_WORTH, 1) / (1 + likeness.sum(1)) ** _RARITY
        explained = likeness[self._tried].amax(0) if self._tried else torch.zeros_like(worth)

        def gains_in(cells: Tensor | slice) -> Float[Tensor, "cells"]:
            """What a prompt at each cell would add to these."""
            return worth[cells] @ (likeness[cells] - explained[cells, None]).relu_()

        gains, earlier = gains_in(slice(None)), len(self._tried)
        while len(self._tried) < earlier + count and gains.max() > _MIN_GAIN:
            self._tried.append(int(gains.argmax()))
            reach = likeness[self._tried[-1]]
            bettered = reach > explained
            gains -= gains_in(bettered)
            explained = explained.maximum(reach)
            gains += gains_in(bettered)
        return (self._pixels[self._tried[earlier:], ::-1] + 0.5) / smallest.shape[::-1]
