"""The data-efficient benchmark's lists of labelled vertices.

They come as files of `torch.save`, which are pickles. Nothing that such a file names is ever imported or called:
the few names that arrays need are answered with plain records, and any other name is refused.
"""

import codecs
import io
import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Int

from bench.datasets.scans.files import reading


def read_labelled_vertices(path: Path) -> dict[str, Int[np.ndarray, "labelled"]]:
    with reading(path, "each scan's labelled vertices, saved by PyTorch"), path.open("rb") as file:
        try:
            scans = _load_archive(file) if zipfile.is_zipfile(file) else _load_stream(file)
            return {str(scan): _integers(indices) for scan, indices in scans.items()}
        except (pickle.UnpicklingError, zipfile.BadZipFile, struct.error, AttributeError, MemoryError) as error:
            raise ValueError(error) from None


class _Record:
    """The arguments and the state from which NumPy would have built an array or a dtype."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


@dataclass
class _Storage:
    dtype: str
    data: bytes = b""


class _Tensor:
    def __init__(self, storage: _Storage, offset: int, shape: tuple[int], strides: tuple[int], *_: Any) -> None:
        (length,), (stride,) = shape, strides
        self.storage, self.span = storage, slice(offset, offset + length * stride, stride)


def _integers(value: Any) -> Int[np.ndarray, "labelled"]:
    if isinstance(value, _Tensor):
        value = np.frombuffer(value.storage.data, value.storage.dtype)[value.span]
    elif isinstance(value, _Record):
        _, _, dtype, _, data = value.state
        value = np.frombuffer(data, dtype.state[1] + dtype.arguments[0])
    indices = np.asarray(value)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError("a scan's entry is not a list of integers")
    return indices.astype(np.int64)


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module.partition(".")[0], name:
            case "numpy", "_reconstruct" | "ndarray" | "dtype":
                return _Record
            case "torch", "_rebuild_tensor_v2":
                return _Tensor
            case "torch", "LongStorage" | "IntStorage":
                return "<i8" if name == "LongStorage" else "<i4"
            case "collections", "OrderedDict":
                return OrderedDict
            case "_codecs", "encode":
                return lambda text, _: codecs.encode(text, "latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which lists of integers do not need")

    def persistent_load(self, reference: Any) -> _Storage:
        _, dtype, key, *_ = reference
        return self.storages.setdefault(key, _Storage(dtype))


def _load_archive(file: BinaryIO) -> Any:
    """The format since PyTorch 1.6: a zip file of the pickle and each tensor's bytes."""
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        unpickler = _InertUnpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")))
        scans = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.data = archive.read(f"{folder}/data/{key}")
    return scans


def _load_stream(file: BinaryIO) -> Any:
    """The older format: three pickles of header, the content, the order of the tensors, and then their bytes."""
    file.seek(0)
    stream = io.BytesIO(file.read())
    for _ in range(3):
        _InertUnpickler(stream).load()
    unpickler = _InertUnpickler(stream)
    scans = unpickler.load()
    for key in _InertUnpickler(stream).load():
        storage = unpickler.storages[key]
        (length,) = struct.unpack("<Q", stream.read(8))
        storage.data = stream.read(length * np.dtype(storage.dtype).itemsize)
    return scans
