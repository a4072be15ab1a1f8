"""The rows' own pictures, side by side. Bare records have none."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import pvariance

from PIL import Image, ImageDraw, ImageFont

from bench.reports.grid import one_line
from bench.reports.measured import row_label
from bench.runs.record import Record, scene_folder
from bench.store.files import safe_name
from bench.studies.results import Results
from bench.studies.statistics import objects
from bench.studies.study import SCENES_SHOWN

_WIDTH, _CAPTION, _GAP = 800, 28, 12  # pixels
_QUERIES = 3


def montages(results: Results) -> dict[str, bytes]:
    """JPEG files, by what each adds to the name of the study's files. A curve is shown at its last column."""
    study = results.study
    column = list(study.columns)[-1 if study.axis else 0]
    firsts = {row_label(results, row): results.scored((row, column)).get(0) for row in study.rows}
    records = {", ".join(filter(None, (label, column))): record for label, record in firsts.items() if record}
    made = {}
    for kind in study.pictures:
        files = (
            _queries(records)
            if kind == "queries"
            else ((scene, f"{kind}.jpg") for scene in results.scenes[:SCENES_SHOWN])
        )
        for number, (scene, name) in enumerate(files, 1):
            found = {f"{label}: {scene}": picture_of(record, scene, name) for label, record in records.items()}
            if present := {label: path for label, path in found.items() if path}:
                # That picture is of the scan, whichever row's folder it was put in.
                made[f"-{kind}-{number}"] = _montage({scene: min(present.values())} if kind == "sampling" else present)
    return made


def picture_of(record: Record, scene: str, name: str) -> Path | None:
    path = record.folder and scene_folder(record.folder, scene) / name
    return path if path and path.is_file() else None


def query_picture(text: str) -> str:
    return f"queries/{safe_name(text)}.jpg"


def shrunk(path: Path) -> Image.Image:
    with Image.open(path, formats=("JPEG",)) as image:
        image.thumbnail((_WIDTH, _WIDTH), Image.Resampling.LANCZOS)
        return image.copy()


def jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=82)
    return file.getvalue()


def _queries(records: Mapping[str, Record]) -> Iterator[tuple[str, str]]:
    """Those on which the rows differ most, whichever they favour."""
    scores = [objects(record, "miou") for record in records.values()]
    shared = [key for key in scores[0] if all(key in own for own in scores)] if scores else []
    shared.sort(key=lambda key: -pvariance([own[key][0] for own in scores]))
    return ((scene, query_picture(text)) for scene, text in shared[:_QUERIES])


def _montage(pictures: Mapping[str, Path]) -> bytes:
    images, font = [shrunk(path) for path in pictures.values()], ImageFont.load_default(17)
    # The font lacks these two signs.
    labels = [one_line(label).replace("†", " (ORACLE)").replace("τ", "tau") for label in pictures]
    width = _GAP + max(*(image.width for image in images), *(round(font.getlength(label)) for label in labels))
    height, across = _CAPTION + max(image.height for image in images), min(len(images), 2)
    sheet = Image.new("RGB", (across * width, -(-len(images) // across) * height), "white")
    for index, (label, image) in enumerate(zip(labels, images, strict=True)):
        x, y = index % across * width, index // across * height
        ImageDraw.Draw(sheet).text((x + 2, y + 5), label, "black", font)
        sheet.paste(image, (x, y + _CAPTION))
    return jpeg(sheet)
