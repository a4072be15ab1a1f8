import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from PIL.ExifTags import IFD, Base
from scipy.spatial.transform import Rotation

from bench.errors import InputError
from bench.scene import posing, unposed
from bench.scene.camera import Camera
from bench.scene.lens import Lens
from bench.scene.pairs import promising_pairs
from bench.scene.storage import Storage
from bench.scene.unposed import find_photographs
from bench.store.cache import Cache

FOCAL = 260


def texture(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (90, 90, 3), np.uint8)
    return cv2.resize(noise, (720, 720), interpolation=cv2.INTER_CUBIC)


def camera_at(step):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("yx", (8 * step - 20, 6 * (step % 2)), degrees=True).as_matrix()
    pose[2, 3] = 3
    return Camera(256, 192, FOCAL, FOCAL, 128, 96, pose)


def photograph(camera):
    """Of two textured walls that meet in a corner at the origin."""
    rays = camera.rays(np.indices((camera.height, camera.width))[::-1].transpose(1, 2, 0) + 0.5)
    depths = [-(camera.position @ normal) / (rays @ normal) for normal in ((0.6, 0, 1), (-0.6, 0, 1))]
    points = camera.position + np.minimum(*depths)[..., None] * rays
    return cv2.remap(texture(0), (360 + 150 * points[..., :2]).astype(np.float32), None, cv2.INTER_LINEAR)


def save_turned(path, upright, orientation, millimetres=None):
    """So that Pillow's own reading of the tag shows `upright`."""
    height, width = upright.shape[:2]
    for shape in ((height, width), (width, height)):
        places = PIL.Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(shape))
        places.getexif()[Base.Orientation] = orientation
        shown = np.array(PIL.ImageOps.exif_transpose(places))
        if shown.shape == (height, width):
            break
    stored = np.empty((height * width, 3), np.uint8)
    stored[shown] = upright
    tags = PIL.Image.Exif()
    tags[Base.Orientation] = orientation
    if millimetres:
        tags.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = millimetres
    PIL.Image.fromarray(stored.reshape(*shape, 3)).save(path, exif=tags, quality=95)


@pytest.fixture(scope="module")
def phone(tmp_path_factory):
    """As a phone and a file manager leave them: turned, of two sizes, and among other things."""
    folder = tmp_path_factory.mktemp("my phone")
    for step, (name, orientation) in enumerate(
        zip(("8", "9", "10", "11", "12", "13"), (1, 6, 3, 8, 1, 6), strict=True)
    ):
        camera = camera_at(step).resized(320, 240) if step > 3 else camera_at(step)
        save_turned(folder / f"IMG {name}.JPG", photograph(camera), orientation, millimetres=35)
    PIL.Image.fromarray(texture(1)[:200, :200]).save(folder / "cat.png")
    for stray in (".DS_Store", "._IMG 8.JPG", "IMG 8.HEIC", "IMG 8.MOV", "IMG 14.HEIC", "notes.txt"):
        (folder / stray).write_bytes(b"\0")
    return folder


def test_phone_photographs_are_posed_once_and_left_alone(phone, monkeypatch, capfd):
    before = {path: path.stat().st_mtime_ns for path in (phone, *phone.iterdir())}
    photographs = find_photographs(phone)
    capture = photographs.posed(Cache(), threads=1)
    assert [view.name for view in capture.views] == [f"IMG {number}" for number in range(8, 14)]
    assert photographs.left_out_of(capture) == [
        "1 of 8 photographs could not be posed, and were left out: cat.",
        "1 of 8 photographs are in a format that is not read, and were left out: IMG 14.HEIC.",
    ]
    first = capture.views[0].camera
    for step, view in enumerate(capture.views):
        found, true = view.camera.rotation @ first.rotation.T, camera_at(step).rotation @ camera_at(0).rotation.T
        assert np.degrees(Rotation.from_matrix(found @ true.T).magnitude()) < 1
        assert view.camera.fx / view.camera.width == pytest.approx(FOCAL / 256, rel=0.03)
    assert len(capture.points) > 200
    assert capture.points.colours.std() > 20
    assert capfd.readouterr() == ("", "")

    monkeypatch.delattr(posing, "find_poses")
    assert photographs.posed(Cache(), threads=1).fingerprint() == capture.fingerprint()
    assert before == {path: path.stat().st_mtime_ns for path in (phone, *phone.iterdir())}


def test_poses_do_not_depend_on_the_threads(phone, tmp_path):
    captures = [find_photographs(phone).posed(cache, n) for cache, n in ((Cache(), 1), (Cache(tmp_path), 3))]
    assert captures[0].fingerprint() == captures[1].fingerprint()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_large_turned_photograph_is_read_small_and_upright_and_masks_go_back(
    tmp_path, monkeypatch, orientation, suffix
):
    monkeypatch.setattr(unposed, "_MAX_SIDE", 40)
    upright = np.zeros((120, 160, 3), np.uint8)
    upright[:40, :80] = 255
    save_turned(path := tmp_path / f"a{suffix}", upright, orientation)
    photo = unposed._upright(path)
    bright = photo.read()[..., 0] > 127
    assert np.array_equal(bright, upright[::4, ::4, 0] > 127)
    assert np.array_equal(photo.as_stored(bright), np.array(PIL.Image.open(path))[..., 0] > 127)


def test_a_storage_survives_json():
    storage = Storage((40, 30), Lens("SIMPLE_RADIAL", 15, 20, (20.0, 7.5, 10.0, 0.1)), 6, is_turned=True)
    assert {Storage.from_json(storage.to_json()), storage} == {storage}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.HEIC", "b.heic", "c.jpg"], "HEIC photographs.*Convert them to JPEG"),
        (["walk.MOV"], "is a video"),
        (["images/a.jpg", "images/b.jpg"], r"too few photographs to pose \(2\)"),
        (["a.jpg", "b.jpg", "c.jpg"], "a.jpg is truncated, damaged or not an image"),
    ],
)
def test_unusable_folders_are_explained(tmp_path, names, message):
    (tmp_path / "images").mkdir()
    for name in names:
        (tmp_path / name).write_bytes(b"\0")
    with pytest.raises(InputError, match=message):
        find_photographs(tmp_path).posed(Cache(), threads=1)


@pytest.mark.parametrize("contrast", [0, 1])
def test_photographs_with_nothing_in_common_are_refused(tmp_path, contrast):
    for seed in range(3):
        PIL.Image.fromarray(contrast * texture(seed)[:96, :96]).save(tmp_path / f"{seed}.png")
    with pytest.raises(InputError, match="could not be posed"):
        find_photographs(tmp_path).posed(Cache(), threads=1)


def test_pairs_are_few_and_find_neighbours_in_any_order():
    random, count = np.random.default_rng(0), 120
    landmarks, places = random.integers(0, 256, (count * 20, 128), np.uint8), random.permutation(count)
    pairs = promising_pairs(count, lambda index: np.roll(landmarks, -20 * places[index], axis=0)[:80])
    assert len(pairs) <= 11 * count
    assert sum((places[i] - places[j]) % count in (1, count - 1) for i, j in pairs) == count
