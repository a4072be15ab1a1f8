"""Which scans a split holds, and where each one is."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from bench.datasets.scans.files import entries, read_list
from bench.errors import InputError, unknown_name


class ScanFolders:
    """The folders that `is_scan` accepts, among the children of `parents`."""

    def __init__(
        self,
        root: Path,
        parents: Iterable[str],
        is_scan: Callable[[Path], bool],
        how_to_get: str,
        name_of: Callable[[Path], str] = lambda folder: folder.name,
    ) -> None:
        self.root = root
        self.by_name: dict[str, Path] = {}
        for parent in parents:
            for folder in filter(is_scan, entries(root / parent)):
                self.by_name.setdefault(name_of(folder), folder)
        if not self.by_name:
            problem = "holds no scans" if root.is_dir() else "is not a folder"
            raise InputError(f"{root} {problem}. {how_to_get}")

    def __getitem__(self, scene: str) -> Path:
        if scene not in self.by_name:
            raise InputError(
                f"{self.root} has no folder for this scan: download it, or choose other scenes. "
                f"{unknown_name('scene', scene, self.by_name)}"
            )
        return self.by_name[scene]

    def of_split(self, split: str, list_files: dict[str, Path], val_size: int) -> list[str]:
        """The scans in the split's list, else those in the folder that bears its name.

        A listed scan that is not on disk is still returned, so that a part of a split cannot pass for the whole.
        """
        if split == "all":
            return list(self.by_name)
        if list_files[split].exists():
            return _read_split(list_files[split])
        if names := [name for name, folder in self.by_name.items() if folder.parent == self.root / split]:
            return names
        is_divided = any(path.exists() or (self.root / name).is_dir() for name, path in list_files.items())
        # A handful of scans with no lists is there to be scored. More than the split has must include others.
        if split == "val" and not is_divided and len(self.by_name) <= val_size:
            return list(self.by_name)
        raise InputError(
            f"{list_files[split]} is missing, so the scans of the {split} split are unknown. "
            "Put the dataset's list there, or set the split to 'all' to take every scan."
        )


def _read_split(path: Path) -> list[str]:
    names = read_list(path, "the scans of a split")
    if odd := [name for name in names if not re.fullmatch(r"\w[\w .()-]*", name)]:
        raise InputError(f"{path} has the line {odd[0]!r}, which is not a scan's name. Keep to one name a line.")
    return names
