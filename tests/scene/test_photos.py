import cv2
import numpy as np
import PIL.Image
import pycolmap
import pytest

from bench.errors import InputError
from bench.scene.lens import Lens
from bench.scene.photos import PhotoFile, check_images, image_size

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def saved(path, pixels=NOISE, **options):
    PIL.Image.fromarray(pixels).save(path, **options)
    return path


@pytest.mark.parametrize(
    ("name", "mode", "value", "expected"),
    [
        ("rgb.PNG", "RGB", (200, 100, 50), (200, 100, 50)),
        ("grey.png", "L", 90, (90, 90, 90)),
        ("deep.png", "I;16", 90 * 257, (90, 90, 90)),
        ("palette.png", "P", (200, 100, 50), (200, 100, 50)),
        ("print.tif", "CMYK", (55, 155, 205, 0), (200, 100, 50)),
        ("cutout.png", "RGBA", (200, 100, 50, 128), (100, 50, 25)),
        ("grey cutout.png", "LA", (200, 128), (100, 100, 100)),
    ],
)
def test_every_kind_of_image_reads_as_rgb(tmp_path, name, mode, value, expected):
    path = tmp_path / name
    PIL.Image.new(mode, (5, 4), value).save(path)
    check_images([(path, (5, 4))])
    np.testing.assert_array_equal(PhotoFile(path).read(), np.full((4, 5, 3), expected, np.uint8), strict=True)


def test_exif_orientation_is_ignored_and_named_as_the_likely_cause(tmp_path):
    exif = PIL.Image.Exif()
    exif[PIL.Image.ExifTags.Base.Orientation] = 6
    path = saved(tmp_path / "turned.jpg", exif=exif)
    assert image_size(path) == (64, 48)
    assert PhotoFile(path).read().shape == (48, 64, 3)
    with pytest.raises(InputError, match=r"64x48 pixels, but its camera is 48x64.*EXIF"):
        check_images([(path, (48, 64))])


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.97])
def test_truncated_images_are_refused(tmp_path, name, kept):
    path = saved(tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        check_images([(path, (64, 48))])


def test_one_message_names_all_bad_images(tmp_path):
    good, small, other = (saved(tmp_path / name) for name in ("good.png", "small.png", "other.png"))
    with pytest.raises(InputError, match=r"small.png is 64x48.*128x96.*Also unusable: other.png\.$"):
        check_images([(good, (64, 48)), (small, (128, 96)), (other, (128, 96))])
    with pytest.raises(InputError, match=r"2 of 3 images are missing: .*a.png, .*b.png"):
        check_images((path, (64, 48)) for path in (good, tmp_path / "a.png", tmp_path / "b.png"))


@pytest.mark.parametrize("model", ["OPENCV", "OPENCV_FISHEYE"])
def test_undistortion_agrees_with_opencv(tmp_path, model):
    smooth = cv2.resize(NOISE[:6, :8], (64, 48), interpolation=cv2.INTER_CUBIC)
    coefficients = np.array([0.2, -0.05, 0.01, 0.02])
    photo = PhotoFile(saved(tmp_path / "a.png", smooth), Lens(model, 64, 48, (50, 55, 33, 23, *coefficients)))
    matrix = np.array([[50, 0, 32.5], [0, 55, 22.5], [0, 0, 1]])
    library = cv2.fisheye if model == "OPENCV_FISHEYE" else cv2
    maps = library.initUndistortRectifyMap(matrix, coefficients, np.eye(3), matrix, (64, 48), cv2.CV_32FC1)
    expected = cv2.remap(smooth, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(photo.read().astype(int), expected, atol=2)


@pytest.mark.parametrize("model", sorted(set(pycolmap.CameraModelId.__members__) - {"INVALID", "EQUIRECTANGULAR"}))
def test_a_spot_moves_to_where_a_pinhole_sees_it_and_back(tmp_path, model):
    camera = pycolmap.Camera.create_from_model_id(1, pycolmap.CameraModelId.__members__[model], 150.0, 200, 160)
    camera.params[camera.extra_params_idxs()[:1]] = 0.3
    ray = np.array([[0.45, -0.3, 1.0]])
    rows, columns = np.mgrid[:160, :200] + 0.5
    spot = np.linalg.norm(np.dstack([columns, rows]) - camera.img_from_cam(ray)[0], axis=-1) < 5
    photo = PhotoFile(saved(tmp_path / "a.png", spot), Lens(model, 200, 160, tuple(camera.params)))
    moved = photo.read()[..., 0]
    for weights, expected in (
        (moved, 150 * ray[0, :2] + (100, 80)),
        (photo.as_stored(moved), camera.img_from_cam(ray)[0]),
    ):
        centre = np.average(columns, weights=weights), np.average(rows, weights=weights)
        np.testing.assert_allclose(centre, expected, atol=0.5)  # Nearest pixels can all err one way.


def test_fingerprint_follows_pixels_and_lens_but_not_the_path(tmp_path):
    first, copy, other = saved(tmp_path / "a.png"), saved(tmp_path / "b.png"), saved(tmp_path / "c.png", ~NOISE)
    lens = Lens("SIMPLE_RADIAL", 64, 48, (50, 32, 24, 0.1))
    assert PhotoFile(first).fingerprint() == PhotoFile(copy).fingerprint()
    assert len({photo.fingerprint() for photo in (PhotoFile(first), PhotoFile(other), PhotoFile(first, lens))}) == 3


def test_a_missing_image_does_not_hide_a_wrong_one(tmp_path):
    with pytest.raises(InputError, match=r"missing.*absent\.png.*a\.png"):
        check_images([(tmp_path / "absent.png", (64, 48)), (saved(tmp_path / "a.png"), (10, 10))])
