"""Loading a COLMAP model that may be damaged.

pycolmap trusts its files: given a truncated one it may loop for ever, or return a model that is partly noise. So the
records are counted first, and it gets a copy that is known to be whole. The copy leaves out keypoints and tracks,
which we do not use, which are most of a model's size, and which converters from other tools leave inconsistent.
"""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pycolmap

from bench.errors import InputError

_NONE = bytes(8)
"""The count of an empty list."""
# No number matches in two ways, or refusing a line would take time exponential in its length.
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"


def load_model(cameras: Path) -> pycolmap.Reconstruction:
    """The model beside cameras.bin or cameras.txt. Its image names are percent-encoded, to keep their spaces."""
    binary = cameras.suffix == ".bin"
    with TemporaryDirectory() as folder:
        for part in ("cameras", "images", "points3D"):
            path = cameras.with_stem(part)
            if part == "points3D" and not path.exists():
                content = _NONE if binary else b""
            else:
                content = _checked_copy(path, _binary_copy if binary else _text_copy)
            Path(folder, path.name).write_bytes(content)
        try:
            return pycolmap.Reconstruction(folder)
        except (ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"The files of the COLMAP model in {cameras.parent} are damaged or do not belong together "
                f"({str(error).strip()}). Export the model again."
            ) from error


def _checked_copy(path: Path, copy: Callable[[Path], bytes]) -> bytes:
    try:
        return copy(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Copy the whole COLMAP model again.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or export the model again.") from error
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}. Copy or export the model again.") from error


class _Records:
    """A cursor that cannot pass the end of a binary file."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise ValueError(f"it ends after {len(self.data)} bytes, before the last of the records that it promises")
        return self.data[start : self.position]

    def count(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def cameras(self) -> bytes:
        head = self.take(24)  # Id, model, width, height.
        model = pycolmap.CameraModelId(int.from_bytes(head[4:8], "little", signed=True))
        if model.name not in _camera_models():
            raise ValueError(f"camera model {model.value} is unknown")
        return head + self.take(8 * _parameter_count(model.name))

    def images(self) -> bytes:
        head = self.take(64)  # Id, quaternion, translation, camera.
        end = self.data.find(b"\0", self.position)
        name = self.take((end if end >= 0 else len(self.data)) - self.position + 1)[:-1]
        self.take(24 * self.count())
        return head + quote(name).encode() + b"\0" + _NONE

    def points(self) -> bytes:
        head = self.take(43)  # Id, position, colour, error.
        self.take(8 * self.count())
        return head + _NONE


def _binary_copy(path: Path) -> bytes:
    records = _Records(path.read_bytes())
    next_record = {"cameras": records.cameras, "images": records.images, "points3D": records.points}[path.stem]
    copy = io.BytesIO()
    count = records.count()
    copy.write(count.to_bytes(8, "little"))
    copy.writelines(next_record() for _ in range(count))
    if records.position < len(records.data):
        raise ValueError(f"there is more in it than the {count} records that it promises")
    return copy.getvalue()


def _text_copy(path: Path) -> bytes:
    text = path.read_text(encoding="utf-8-sig")
    lines = list(_text_records(path.stem, text))
    promised = re.search(r"^# Number of \w+: (\d+)", text, re.MULTILINE)
    if promised and int(promised[1]) != len(lines):
        raise InputError(
            f"{path} holds {len(lines)} records, but its header says '{promised[0]}'. "
            "If it is truncated, copy it again; if it was edited, correct or delete that line."
        )
    if not lines and path.stem == "cameras":
        raise ValueError("it lists no camera")
    return "".join(lines).encode()


def _text_records(part: str, text: str) -> Iterator[str]:
    fields, pattern = {
        "cameras": ("CAMERA_ID MODEL WIDTH HEIGHT PARAMS", rf"(\d+ \w+ \d+ \d+(?: {_NUMBER})+)"),
        "images": ("IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME", rf"(\d+(?: {_NUMBER}){{7}} \d+) (.+)"),
        "points3D": ("POINT3D_ID X Y Z R G B ERROR TRACK", rf"(\d+(?: {_NUMBER}){{3}}(?: \d+){{3}}) \S+.*"),
    }[part]
    record = re.compile(pattern.replace(" ", r"\s+"), re.ASCII)
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#") or (part == "images" and _lists_keypoints(line)):
            continue
        if not (match := record.fullmatch(line)):
            raise ValueError(f"line {number} should be '{fields}', not '{line[:80]}'")
        values = match[1].split()
        if part == "images":
            values.append(quote(match[2]) + "\n")  # The empty line that follows is its keypoints.
        elif part == "points3D":
            if max(map(int, values[4:])) > 255:
                raise ValueError(f"line {number} has a colour over 255")
            values.append("0")  # The reprojection error, which may be NaN.
        elif values[1] not in _camera_models() or len(values) != 4 + _parameter_count(values[1]):
            raise ValueError(f"line {number} has no known camera model: {values[1]} with {len(values) - 4} parameters")
        yield " ".join(values) + "\n"


def _lists_keypoints(line: str) -> bool:
    """Told by content (X Y POINT3D_ID ...), since editors drop and add the empty lines that keep the alternation."""
    values = line.split()
    return len(values) % 3 == 0 and values[-1].removeprefix("-").isdigit()


def _camera_models() -> set[str]:
    return set(pycolmap.CameraModelId.__members__) - {"INVALID"}


def _parameter_count(model: str) -> int:
    return len(pycolmap.Camera(model=model).params_info.split(","))
