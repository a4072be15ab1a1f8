"""The data-efficient benchmark's lists of labelled vertices.

They come as files of `torch.save`, which are pickles. Nothing that such a file names is ever imported or called:
the few names that arrays need are answered with plain records, and any other name is refused.
"""

import codecs
import io
import pickle
import pickletools
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from bench.datasets.scans.files import reading
from bench.store.archives import opened_zip


def read_labelled_vertices(path: Path) -> dict[str, Int[np.ndarray, "labelled"]]:
    with reading(path, "each scan's labelled vertices, saved by PyTorch"):
        try:
            scans = _load_archive(path) if zipfile.is_zipfile(path) else _load_stream(io.BytesIO(path.read_bytes()))
            return {str(scan): _integers(indices) for scan, indices in scans.items()}
        except (pickle.UnpicklingError, struct.error, AttributeError) as error:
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
    elif not all(isinstance(index, int) for index in value):  # Lists that share lists can stand for any size.
        raise ValueError("a scan's entry is not a list of integers")
    indices = np.asarray(value)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError("a scan's entry is not a list of integers")
    return indices.astype(np.int64)


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        # The unpickler allocates whatever a length or a place in its memo asks for.
        start, size = stream.tell(), stream.getbuffer().nbytes
        for operation, argument, _ in pickletools.genops(stream):
            if operation.name in ("PUT", "LONG_BINPUT", "FRAME") and int(argument or 0) > size:
                raise ValueError("it promises more than it holds")
        stream.seek(start)
        super().__init__(stream)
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


def _load_archive(path: Path) -> Any:
    """The format since PyTorch 1.6: a zip file of the pickle and each tensor's bytes."""
    with opened_zip(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]

        def read(name: str) -> bytes:
            entry = archive.getinfo(f"{folder}/{name}")
            with archive.open(entry) as member:
                return member.read(entry.file_size)  # Given no size, it would expand past the declared one.

        unpickler = _InertUnpickler(io.BytesIO(read("data.pkl")))
        scans = unpickler.load()
        for key, storage in unpickler.storages.items():
            storage.data = read(f"data/{key}")
    return scans


def _load_stream(stream: io.BytesIO) -> Any:
    """The older format: three pickles of header, the content, the order of the tensors, and then their bytes."""
    for _ in range(3):
        _InertUnpickler(stream).load()
    unpickler = _InertUnpickler(stream)
    scans = unpickler.load()
    for key in _InertUnpickler(stream).load():
        storage = unpickler.storages[key]
        (length,) = struct.unpack("<Q", stream.read(8))
        storage.data = stream.read(length * np.dtype(storage.dtype).itemsize)
    return scans
