"""A stage that writes files and returns plain data, as arrays that the cache can hold."""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench.store.files import atomic_write
from bench.store.npz import Arrays
from bench.store.space import needing_room


def bundle(work: Callable[[Path], Any]) -> Arrays:
    """Give `work` an empty folder, and pack what it writes there with what it returns."""
    with (
        TemporaryDirectory(prefix="splatbench-") as temporary,
        needing_room(Path(temporary), "Make room there, or set TMPDIR"),
    ):
        result = work(Path(temporary))
        files = sorted(path for path in Path(temporary).rglob("*") if path.is_file())
        index = {"result": result, "files": [path.relative_to(temporary).as_posix() for path in files]}
        contents = {str(number): np.fromfile(path, np.uint8) for number, path in enumerate(files)}
    return {"index": np.frombuffer(json.dumps(index).encode(), np.uint8), **contents}


def unbundle(arrays: Arrays, folder: Path) -> Any:
    """Write the files into `folder`, and return the result."""
    index = json.loads(arrays["index"].tobytes())
    for number, name in enumerate(index["files"]):
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"a cache entry names a file outside its folder: {name}")
        with atomic_write(folder / name) as file:
            file.write(arrays[str(number)].tobytes())
    return index["result"]
