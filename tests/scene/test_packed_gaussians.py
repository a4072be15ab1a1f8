import pytest
import torch

from bench.errors import InputError
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians
from tests.scene.splat_files import write_compressed, write_splat


def uniform_gaussians(count, degree=0):
    generator = torch.Generator().manual_seed(0)
    shapes = [(3,), (3,), (4,), (), ((degree + 1) ** 2, 3)]
    return Gaussians(*(3 * torch.rand(count, *shape, generator=generator) - 1.5 for shape in shapes))


def assert_alike(read, original, turn):
    tolerances = {"means": 2e-3, "log_scales": 2e-3, "rotation_matrices": turn, "opacities": 4e-3, "sh": 0.016}
    for name, tolerance in tolerances.items():
        torch.testing.assert_close(getattr(read, name), getattr(original, name), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("degree", "colour_bounds"), [(0, False), (0, True), (1, False), (3, True)])
def test_a_compressed_ply_loses_only_its_rounding(tmp_path, degree, colour_bounds):
    gaussians = uniform_gaussians(300, degree)
    gaussians.means[256:] += 40
    gaussians.opacity_logits[:2] = torch.tensor([30, -30])
    read = read_gaussians(write_compressed(tmp_path / "a.ply", gaussians, colour_bounds))
    assert_alike(read, gaussians, turn=6e-3)
    assert read.opacity_logits.isfinite().all()


def test_a_splat_file_loses_only_its_rounding(tmp_path):
    gaussians = uniform_gaussians(20)
    assert_alike(read_gaussians(write_splat(tmp_path / "a.SPLAT", gaussians)), gaussians, turn=0.02)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.splat", b"", "holds no Gaussians"),
        ("a.splat", bytes(33), "truncated or not a .splat"),
        ("a.splat", b"\xff" * 64, "2 of its 2 Gaussians"),
        ("a.spz", b"", "Convert it to .ply"),
    ],
)
def test_other_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_gaussians(tmp_path / name)


def test_files_of_other_programs(sample_data):
    plain, packed = (read_gaussians(sample_data / f"formats/three-gaussians.{suffix}") for suffix in ("ply", "splat"))
    plain.sh.data = plain.sh[:, :1]
    assert_alike(packed, plain, turn=0.03)
    guitar = read_gaussians(sample_data / "formats/guitar.compressed.ply")
    assert (len(guitar), guitar.sh.shape[1], guitar.is_flat) == (90854, 1, False)
