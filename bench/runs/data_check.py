"""Checking a dataset's folder: what it holds, and everything that is wrong with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, computed_field, create_model

from bench.config import Config
from bench.datasets.dataset import Dataset, HasLabelledFrames, HasPointTruth, HasTestSplit, LabelledFrame
from bench.datasets.lerf_labels import read_labels
from bench.datasets.lerf_ovs import LerfOvs, check_labels_fit
from bench.datasets.scannet.dataset import OPENGAUSSIAN_SCENES
from bench.errors import InputError, abridged, look_up
from bench.progress import showing_progress, track
from bench.runs.catalog import DATASETS
from bench.runs.official import RELEASES
from bench.runs.plan import chosen_scenes
from bench.runs.pose_fit import MIN_AGREEMENT, MIN_POINTS, draw_fits, fit_of, median_agreement
from bench.scene.capture import Capture
from bench.scene.photos import PhotoFile
from bench.scene.points import PointCloud
from bench.scene.read import read_capture
from bench.store.files import safe_name, user_path

# A few views may face a blank wall or a mirror. More than this share means that the poses are wrong.
_TOLERATED_MISFITS = 1 / 3


class SceneCheck(BaseModel):
    """A count is None if the dataset has no such thing, or if it could not be read."""

    views: int | None = None
    image_sizes: list[tuple[int, int]] = []
    distortion: list[str] = []
    """COLMAP's names for the models of the distorted cameras."""
    points: int | None = None
    dropped_poses: int | None = None
    agreement: float | None = None
    """The median over views of the correlation between the points' colours and the pixels under them."""
    labelled_frames: int | None = None
    queries: int | None = None
    pairs: int | None = None
    """Of a frame and a query in it."""
    labelled_vertices: int | None = None
    picture: Path | None = None
    problems: list[str] = []
    warnings: list[str] = []
    """What limits a run or deserves a look, but does not fail the check."""


class DataCheck(BaseModel):
    dataset: str
    scenes: dict[str, SceneCheck]
    official: bool | None
    """Whether these are the scenes of a published benchmark; None if that cannot be told."""
    scene_set: str
    """The same in words, with the evidence."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not any(scene.problems for scene in self.scenes.values())


def check_data(
    dataset: str,
    *,
    data: Path | str | None = None,
    scenes: Sequence[str] | str = (),
    settings: Mapping[str, Any] | None = None,
    out: Path | str = "runs/checks",
    progress: bool = False,
) -> DataCheck:
    """Read every scene, and draw its points over two of its images in `out`.

    The arguments are those of `bench data check`. Bad ones raise InputError; faults in a scene are in the result.
    """
    entry = look_up("dataset", dataset, DATASETS)
    defaults = entry.config()
    only_data = create_model("DataSettings", __base__=Config, data=(type(defaults), defaults))
    chosen = only_data().changed(settings or {})
    opened = entry.open(dataset, Path(data) if data else None, dict(chosen)["data"])
    names = chosen_scenes(opened, scenes)
    hides_labels = isinstance(opened, HasTestSplit) and opened.hides_labels

    checks = {name: SceneCheck() for name in names}
    with showing_progress(progress):
        for name in track(names, "Checking scenes"):
            capture = _check_capture(checks[name], opened, name)
            if capture and capture.views:
                _check_poses(checks[name], capture, user_path(out) / f"{dataset}-{safe_name(name)}.jpg")
            if isinstance(opened, HasLabelledFrames):
                _check_frames(checks[name], opened, name, capture)
            if isinstance(opened, HasPointTruth) and not hides_labels:
                _check_vertices(checks[name], opened, name, capture)
    official, scene_set = _scene_set(dataset, checks, entry.official_scenes(chosen.flattened()))
    return DataCheck(dataset=dataset, scenes=checks, official=official, scene_set=scene_set)


@contextmanager
def _noting_problem(check: SceneCheck) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        if str(error) not in check.problems:  # A damaged mesh stops both the capture and its labels.
            check.problems.append(str(error))


def _check_capture(check: SceneCheck, dataset: Dataset, scene: str) -> Capture | None:
    with _noting_problem(check):
        if not isinstance(dataset, LerfOvs):
            capture = dataset.capture(scene)
        elif dataset.folder(scene).exists() or any((dataset.root / name).exists() for name in dataset.scene_names()):
            capture = read_capture(dataset.folder(scene))  # `dataset.capture` would stop at the first bad label.
        else:
            capture = Capture(scene, (), PointCloud.empty())
        photos = [view.photo for view in capture.views]
        check.views, check.points, check.dropped_poses = len(photos), len(capture.points), capture.dropped_views
        check.image_sizes = sorted({(view.camera.width, view.camera.height) for view in capture.views})
        check.distortion = sorted({photo.lens.model for photo in photos if isinstance(photo, PhotoFile) and photo.lens})
        if not photos:
            check.warnings.append("No posed images: stored predictions can be scored, but no method can be run.")
        return capture
    return None


def _check_poses(check: SceneCheck, capture: Capture, picture: Path) -> None:
    if not len(capture.points):
        check.warnings.append("No points, so the poses could not be checked.")
        return
    fits = []
    for view in track(capture.views, f"{capture.name}: comparing points and images"):
        with _noting_problem(check):
            fits.append(fit_of(view, capture.points))
    if not fits:
        return
    try:
        draw_fits(picture, capture.name, fits, capture.points)
    except OSError as error:
        raise InputError(f"Cannot write {picture}: {error.strerror}. Choose another folder with --out.") from error
    check.picture, check.agreement = picture, median_agreement(fits)

    averted = [fit for fit in fits if fit.points_in_view < MIN_POINTS]
    unlike = [fit for fit in fits if fit.agreement is not None and fit.agreement < MIN_AGREEMENT]
    findings = check.problems if len(averted) + len(unlike) > _TOLERATED_MISFITS * len(fits) else check.warnings
    for misfits, fault in [
        (averted, f"have fewer than {MIN_POINTS} of the {len(capture.points):,} points in view"),
        (unlike, "do not show the colours of the points that fall on them"),
    ]:
        if misfits:
            findings.append(
                f"{len(misfits)} of {len(fits)} views {fault}: {abridged(fit.view.name for fit in misfits)}. "
                f"Look at {picture}, and check that each pose belongs to its image, has the axes that its format "
                "prescribes, and shares the points' coordinates."
            )
    if check.agreement is None and not averted:
        check.warnings.append("The points or the images are of one colour, so only the picture shows whether they fit.")


def _check_frames(check: SceneCheck, dataset: HasLabelledFrames, scene: str, capture: Capture | None) -> None:
    with _noting_problem(check):
        if isinstance(dataset, LerfOvs):
            frames = _read_label_files(check, dataset.label_files(scene), capture)
        else:
            frames = dataset.labelled_frames(scene)
        queries = [query for frame in frames for query in frame.masks]
        check.labelled_frames, check.queries, check.pairs = len(frames), len(set(queries)), len(queries)
        if not queries and not check.problems:
            check.warnings.append("No labels, so the scene adds nothing to a score.")


def _read_label_files(check: SceneCheck, paths: Sequence[Path], capture: Capture | None) -> list[LabelledFrame]:
    frames = []
    for path in paths:
        with _noting_problem(check):
            frames.append(read_labels(path))
            if capture and capture.views:
                check_labels_fit(path, frames[-1], capture)
    return frames


def _check_vertices(check: SceneCheck, dataset: HasPointTruth, scene: str, capture: Capture | None) -> None:
    with _noting_problem(check):
        classes = dataset.point_truth(scene).classes
        check.labelled_vertices = int((classes >= 0).sum())
        if capture and len(classes) != len(capture.points):
            check.problems.append(
                f"The labels describe {len(classes):,} vertices, but the scan has {len(capture.points):,}. "
                "Use the files of one release of the scan."
            )
        if not check.labelled_vertices:
            check.warnings.append("No vertex has one of the benchmark's classes.")


def _scene_set(dataset: str, checks: Mapping[str, SceneCheck], official_size: int | None) -> tuple[bool | None, str]:
    if dataset in RELEASES:
        return RELEASES[dataset].verdict(checks, sum(check.pairs or 0 for check in checks.values()))
    if absent := [name for name, check in checks.items() if check.points is None and check.labelled_vertices is None]:
        return False, f"This is not a whole split: nothing could be read of {abridged(absent)}."
    if checks.keys() == set(OPENGAUSSIAN_SCENES):
        return True, "By their names, these are OpenGaussian's ten scenes."
    if official_size is None:
        return False, "These settings choose no split that papers report."
    if len(checks) != official_size:
        return False, f"This is not the official split, which has {official_size} scenes."
    return None, "These are as many scenes as the official split has; their names are not compared."
