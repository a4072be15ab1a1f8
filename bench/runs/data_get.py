"""Getting a dataset: downloading one that is freely offered, and saying how to apply for the others."""

import shlex
import shutil
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout

from bench.datasets import lerf_ovs
from bench.errors import InputError, abridged, look_up
from bench.progress import showing_progress
from bench.runs.catalog import DATASETS
from bench.scene.read import holds_capture
from bench.store.archives import BadArchiveError, move_into, require_vacant, unpack
from bench.store.download import download
from bench.store.files import user_path
from bench.store.space import MEGABYTE

SIZE_LIMIT = 10_000 * MEGABYTE
"""For the zip, and again for its contents: ten times what LERF-OVS is reported to take."""
WORK_FOLDER = ".bench-download"
"""Inside the dataset's folder, so that moving out of it is a rename, and hidden, so that no loader looks into it."""


def get_data(dataset: str, *, data: Path | str | None = None, url: str | None = None, progress: bool = False) -> str:
    """Do what `bench data get` does, and return what it prints. No terms of use are ever accepted."""
    entry = look_up("dataset", dataset, DATASETS)
    if dataset == "lerf_ovs":
        folder = user_path(data or Path("datasets", dataset))
        with showing_progress(progress):
            return _get_lerf_ovs(folder, lerf_ovs.DOWNLOAD_URL if url is None else url)
    if url is not None:
        raise InputError(f"'{dataset}' is not downloaded by this command. Leave out --url.")
    if entry.is_generated:
        return f"There is nothing to get: '{dataset}' is generated when it is used."
    return f"Nothing was downloaded. {import_module(entry.factory.partition(':')[0]).HOW_TO_GET}"


def _get_lerf_ovs(folder: Path, url: str) -> str:
    check = f"Check it with `bench data check --dataset lerf_ovs --data {shlex.quote(str(folder))}`."
    try:
        if not _absent_scenes(folder):
            return f"{folder} already has the official scenes, so nothing was downloaded. {check}"
        require_vacant(folder, ("label", *lerf_ovs.OFFICIAL_SCENES))
        _fetch_into(folder, url)
    except Timeout:
        raise InputError(f"Another `bench data get` is at work in {folder}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error}. Choose another folder with --data.") from error
    absent = _absent_scenes(folder)
    caveat = f" The zip lacks the official {abridged(absent)}." if absent else ""
    return f"Unpacked {abridged(lerf_ovs.LerfOvs(folder).scene_names())} in {folder}.{caveat} {check}"


def _absent_scenes(folder: Path) -> list[str]:
    names = lerf_ovs.OFFICIAL_SCENES
    return [name for name in names if not (holds_capture(folder / name) and (folder / "label" / name).is_dir())]


def _fetch_into(folder: Path, url: str) -> None:
    work = folder / WORK_FOLDER
    work.mkdir(parents=True, exist_ok=True)
    by_hand = "To get it by hand:\n" + lerf_ovs.MANUAL_ROUTE.format(root=folder)
    with FileLock(work / "lock", timeout=0):
        try:
            archive = download(url, work, SIZE_LIMIT)
        except InputError as error:
            raise InputError(f"{error} {by_hand}") from error
        try:
            _install(archive, work / "unpacked", folder)
        except BadArchiveError as error:
            archive.unlink()
            raise InputError(
                f"The file from {url} was discarded: {error}. Try again, or pass a mirror as --url. {by_hand}"
            ) from error
    shutil.rmtree(work)


def _install(archive: Path, staging: Path, folder: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)  # A process that was killed may have left it.
    staging.mkdir()
    try:
        unpack(archive, staging, SIZE_LIMIT)
        homes = (labels.parent for labels in staging.rglob("label") if any(labels.glob("*/")))
        home = min(homes, key=lambda path: len(path.parts), default=None)
        if home is None or not any(map(holds_capture, home.iterdir())):
            raise BadArchiveError("it does not hold scenes beside a label/ folder")
        # The labels name every scene, so with them first even a power cut cannot leave a part that passes for all.
        move_into(folder, sorted(home.iterdir(), key=lambda path: path.name != "label"))
    finally:
        shutil.rmtree(staging)
