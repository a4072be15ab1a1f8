"""Structure from motion, by COLMAP on the CPU."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image
import pycolmap

from bench.progress import note, track
from bench.scene.pairs import promising_pairs
from bench.scene.photos import UprightPhoto, equivalent_focal_length
from bench.store.cache import Arrays

VERSION = 1
CAMERA_MODEL = "SIMPLE_RADIAL"
MIN_PHOTOS = 3

_FEATURES = 2048  # COLMAP keeps whole levels of its pyramid, so an image gets up to about twice as many.
_SMALL_SIDE = 1024  # Up to this size an image is doubled first, or it would have too few features.
_FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
_SEED = 0


def find_poses(photos: Sequence[UprightPhoto], threads: int) -> Arrays:
    """The largest model, which may be empty. `posed` are indices into `photos`, in order."""
    with TemporaryDirectory(prefix="splatbench-") as temporary, _quiet():
        folder = Path(temporary)
        database, names = folder / "features.db", [f"{index}.jpg" for index in range(len(photos))]
        _extract(photos, names, database, threads)
        _match(names, database, threads)
        note("Finding the poses")
        models = pycolmap.incremental_mapping(database, folder, folder / "models", _mapping_options())
    model = max(models.values(), key=lambda model: model.num_reg_images(), default=pycolmap.Reconstruction())
    images = {names.index(image.name): image for image in model.images.values() if image.has_pose}
    posed, points = sorted(images), [point for _, point in sorted(model.points3D.items())]
    return {
        "posed": np.array(posed, int),
        "parameters": np.array([images[index].camera.params for index in posed]),
        "world_to_camera": np.array([[*images[index].cam_from_world().matrix(), (0, 0, 0, 1)] for index in posed]),
        "positions": np.array([point.xyz for point in points]),
        "colours": np.array([point.color for point in points], np.uint8),
    }


def _extract(photos: Sequence[UprightPhoto], names: Sequence[str], database: Path, threads: int) -> None:
    """From upright, shrunk copies beside the database. Photographs of one size and focal length share a camera."""
    cameras = defaultdict(list)
    for photo, name in zip(track(photos, "Reading photographs"), names, strict=True):
        PIL.Image.fromarray(photo.read()).save(database.with_name(name), quality=97)
        cameras[photo.size, equivalent_focal_length(photo.path)].append(name)

    note(f"Finding features in {len(photos)} photographs")
    pycolmap.Database.open(database).close()
    for ((width, height), millimetres), members in cameras.items():
        reader = pycolmap.ImageReaderOptions(camera_model=CAMERA_MODEL)
        if millimetres:
            focal = millimetres / _FILM_DIAGONAL * math.hypot(width, height)
            reader.camera_params = f"{focal},{width / 2},{height / 2},0"
        sift = {"max_num_features": _FEATURES, "first_octave": -1 if max(width, height) <= _SMALL_SIDE else 0}
        options = pycolmap.FeatureExtractionOptions(num_threads=threads, sift=sift)
        # Imported first, the images are numbered in their order and not as the threads finish them.
        pycolmap.import_images(database, database.parent, pycolmap.CameraMode.SINGLE, members, reader)
        pycolmap.extract_features(
            database, database.parent, members, extraction_options=options, device=pycolmap.Device.cpu
        )


def _match(names: Sequence[str], database: Path, threads: int) -> None:
    with pycolmap.Database.open(database) as features:
        ids = [features.read_image_with_name(name).image_id for name in names]
        pairs = promising_pairs(len(names), lambda index: np.array(features.read_descriptors(ids[index]).data))
    note(f"Matching {len(pairs)} pairs of photographs")
    listing = database.with_name("pairs.txt")
    listing.write_text("".join(f"{names[i]} {names[j]}\n" for i, j in pairs), encoding="utf-8")
    pycolmap.match_image_pairs(
        database,
        pycolmap.FeatureMatchingOptions(num_threads=threads),
        pycolmap.ImportedPairingOptions(match_list_path=listing),
        pycolmap.TwoViewGeometryOptions(ransac={"random_seed": _SEED}),
        pycolmap.Device.cpu,
    )


def _mapping_options() -> pycolmap.IncrementalPipelineOptions:
    """One thread makes it repeatable. Bundle adjustment, which is most of its cost, is run less than by default."""
    return pycolmap.IncrementalPipelineOptions(
        num_threads=1,
        random_seed=_SEED,
        min_model_size=MIN_PHOTOS,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-6,
        ba_local_max_refinements=1,
        ba_local_function_tolerance=1e-4,
    )


@contextmanager
def _quiet() -> Iterator[None]:
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, pycolmap.logging.FATAL.value
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level
