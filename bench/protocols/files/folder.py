"""A folder of predictions, in which files are found however another system spelled their names."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float

from bench.datasets.scans.files import PARSE_ERRORS, entries
from bench.errors import InputError, abridged
from bench.store.digest import digest, file_digest
from bench.store.files import plain_name


class Predictions:
    def __init__(self, root: Path, embed_text: Callable[[str], Float[np.ndarray, "d"]], is_one_scene: bool) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give --predictions the folder that holds them.")
        self.root, self.embed_text, self.is_one_scene = root, embed_text, is_one_scene
        self._listing = lru_cache(maxsize=8)(_by_plain_name)
        self._digests: list[str] = []

    def find(self, folder: Path | None, *names: str) -> Path | None:
        """The entry of `folder` that has the first of `names`, if need be in other case or Unicode form."""
        listing = self._listing(folder) if folder else {}
        for name in names:
            alike = listing.get(plain_name(name), [])
            found = [path for path in alike if path.name == name] or alike
            if len(found) > 1:
                raise InputError(f"{abridged(found)} could each be {name}. Remove all but one.")
            if found:
                return found[0]
        return None

    def scene_folder(self, scene: str) -> Path | None:
        """When only one scene is scored, its own folder may be given in place of the one above it."""
        return self.find(self.root, scene) or (self.root if self.is_one_scene else None)

    def missing(self, scene: str, expected: str) -> InputError:
        return InputError(
            f"{self.root} has no predictions for {scene}. Add {expected}, or name the scenes to score with --scene."
        )

    @contextmanager
    def reading(self, path: Path, kind: str) -> Iterator[None]:
        """Note `path` as used, and report whatever goes wrong in parsing it as bad input."""
        try:
            self._digests.append(file_digest(path))
            yield
        except PARSE_ERRORS as error:
            cause = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error).rstrip(".")
            raise InputError(f"Cannot use {path}: {cause}. It should hold {kind}.") from None

    def take_fingerprint(self) -> str:
        """The hash of the files that were read since the last call."""
        used, self._digests = self._digests, []
        return digest(used)


def _by_plain_name(folder: Path) -> dict[str, list[Path]]:
    listing = defaultdict(list)
    try:
        for path in entries(folder):
            listing[plain_name(path.name)].append(path)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check its permissions.") from None
    return listing
