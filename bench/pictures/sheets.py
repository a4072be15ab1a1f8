"""Captioned panels, laid out in rows."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from bench.scene.view import Image, Mask
from bench.store.files import atomic_write

PANEL_SIDE = 400
LEGEND = "green: both   blue: truth only   red: prediction only"

_CAPTION = 22  # pixels
_GAP = 4
_TINTS = np.array([(0, 0, 0), (60, 120, 255), (255, 60, 50), (40, 220, 90)])

Panel = tuple[str, Image]


def comparison(image: Image, truth: Mask, predicted: Mask) -> Image:
    """The image, dimmed and tinted as `LEGEND` says."""
    case = truth + 2 * predicted.astype(np.uint8)
    return (0.45 * image + 0.55 * _TINTS[case]).astype(np.uint8)


def save_sheet(path: Path, rows: Sequence[Sequence[Panel]], title: str = "") -> None:
    shrunk = [[(caption, _within(image, PANEL_SIDE)) for caption, image in row] for row in rows]
    height, width = np.max([image.shape[:2] for row in shrunk for _, image in row], axis=0).tolist()
    across, down, top = max(width, 160) + _GAP, height + _CAPTION + _GAP, _CAPTION if title else 0
    font = ImageFont.load_default(14)
    sheet_width = max(across * max(map(len, rows)), int(font.getlength(title)) + 2 * _GAP)
    sheet = PIL.Image.new("RGB", (sheet_width, top + down * len(rows)), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((_GAP, 3), title, "black", font)
    for y, row in enumerate(shrunk):
        for x, (caption, image) in enumerate(row):
            draw.text((x * across + _GAP, top + y * down + 3), caption, "black", font)
            sheet.paste(PIL.Image.fromarray(image), (x * across, top + y * down + _CAPTION))
    with atomic_write(path) as file:
        sheet.save(file, "JPEG", quality=90, subsampling=0)


def _within(image: Image, side: int) -> Image:
    factor = min(1, side / max(image.shape[:2]))
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
