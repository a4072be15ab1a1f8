import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from bench.errors import InputError
from bench.progress import showing_progress
from bench.scene.capture import Frame
from bench.scene.gaussians import Gaussians
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from bench.scene.ply import read_ply, read_points

POINT = {"x": 1.0, "y": 2.0, "z": 3.0}
GAUSSIAN = POINT | {
    **{f"f_dc_{index}": 100.0 + index for index in range(3)},
    **{f"f_rest_{index}": float(index) for index in range(9)},
    "opacity": -1.0,
    **{f"scale_{index}": float(index) for index in range(3)},
    **{f"rot_{index}": 4.0 + index for index in range(4)},
}


def write_vertex(path, values, **options):
    vertices = np.rec.fromarrays([[value] for value in values.values()], names=list(values))
    PlyData([PlyElement.describe(vertices, "vertex")], **options).write(path)
    return path


def random_gaussians(count, degree, axes=3):
    generator = torch.Generator().manual_seed(0)
    shapes = [(3,), (axes,), (4,), (), ((degree + 1) ** 2, 3)]
    return Gaussians(*(torch.randn(count, *shape, generator=generator, requires_grad=True) for shape in shapes))


@pytest.mark.parametrize("options", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}])
@pytest.mark.parametrize("red", [np.uint8(51), np.uint16(51 * 257), np.float32(0.2), np.float32(51)])
def test_points_and_their_colours(tmp_path, options, red):
    colour = {"red": red, "green": type(red)(0), "blue": type(red)(0)}
    points = read_points(write_vertex(tmp_path / "a.ply", POINT | colour, **options))
    assert (points.positions.tolist(), points.colours.tolist()) == ([[1, 2, 3]], [[51, 0, 0]])


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:30],
        lambda data: data[:-3],
        lambda data: b"\xff\xd8" + data,
        lambda data: data.replace(b"vertex 1", b"vertex 999999999999999"),
        lambda data: data.replace(b"vertex 1", b"vertex -1"),
    ],
    ids=["empty", "half a header", "cut", "not a ply", "absurd count", "negative count"],
)
def test_damaged_files_are_refused(tmp_path, text, damage):
    path = write_vertex(tmp_path / "a.ply", POINT, text=text)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"a.ply is truncated, damaged or not a PLY"):
        read_points(path)


@pytest.mark.parametrize("corners", [3, 4])
def test_meshes_are_read_whatever_their_faces(tmp_path, corners):
    vertices = PlyData.read(write_vertex(tmp_path / "a.ply", POINT))["vertex"]
    faces = PlyElement.describe(np.zeros(2, [("vertex_indices", "i4", corners)]), "face")
    PlyData([vertices, faces]).write(tmp_path / "mesh.ply")
    mesh = read_ply(tmp_path / "mesh.ply", triangles=corners == 3)
    assert [len(face) for face in mesh["face"]["vertex_indices"]] == [corners] * 2


def test_columns_are_found_by_name_and_harmonics_are_stored_by_channel(tmp_path):
    path = write_vertex(tmp_path / "a.ply", dict(reversed(GAUSSIAN.items())))
    gaussians = read_gaussians(path, Frame(np.array([1.0, 0, 0]), math.e))
    assert gaussians.sh[0].tolist() == [[100, 101, 102], [0, 3, 6], [1, 4, 7], [2, 5, 8]]
    assert gaussians.means[0].tolist() == pytest.approx([0, 2 / math.e, 3 / math.e])
    assert gaussians.log_scales.tolist() == [[-1, 0, 1]]
    assert (gaussians.rotations.tolist(), gaussians.opacity_logits.tolist()) == ([[4, 5, 6, 7]], [-1])


@given(
    count=st.integers(1, 9),
    degree=st.integers(0, 3),
    axes=st.sampled_from([2, 3]),
    offset=st.sampled_from([0, 3.0, 5e6]),
    unit=st.sampled_from([0.01, 1, 300]),
)
def test_gaussians_survive_a_round_trip_in_any_frame(tmp_path_factory, count, degree, axes, offset, unit):
    path, frame = tmp_path_factory.mktemp("ply") / "a.ply", Frame(np.full(3, offset), unit)
    gaussians = random_gaussians(count, degree, axes)
    write_gaussians(path, gaussians, frame)
    torch.testing.assert_close(vars(read_gaussians(path, frame)), vars(gaussians), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("axes", "for_2dgs", "scales"), [(3, False, 3), (2, False, 3), (2, True, 2)])
def test_an_empty_selection_is_written_in_the_standard_layout(tmp_path, axes, for_2dgs, scales):
    write_gaussians(tmp_path / "a.ply", random_gaussians(0, 3, axes), for_2dgs=for_2dgs)
    columns = PlyData.read(tmp_path / "a.ply")["vertex"].properties
    assert [column.val_dtype for column in columns] == ["f4"] * (59 + scales)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (POINT, "plain point cloud"),
        ({"packed_position": np.uint32(1)}, "needs 1 of 'chunk'"),
        ({key: value for key, value in GAUSSIAN.items() if key != "scale_1"}, "lack the numbers scale_1"),
        ({key: value for key, value in GAUSSIAN.items() if key != "opacity"}, "lack the numbers opacity"),
        (GAUSSIAN | {"f_rest_9": 0.0}, "10 f_rest values"),
        (GAUSSIAN | {"scale_1": math.nan}, "1 of its 1 Gaussians, first in Gaussian 0"),
        (GAUSSIAN | {f"rot_{index}": 0.0 for index in range(4)}, "rotation of all zeros"),
    ],
)
def test_other_files_are_refused_as_gaussians(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        read_gaussians(write_vertex(tmp_path / "a.ply", values))


def test_files_of_other_programs(sample_data, tmp_path):
    original = sample_data / "formats/three-gaussians.ply"
    write_gaussians(tmp_path / "copy.ply", read_gaussians(original))
    ours, theirs = (PlyData.read(path)["vertex"].data for path in (tmp_path / "copy.ply", original))
    theirs["nz"] = 0  # Gaussians have no normals.
    np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("for_2dgs", [False, True])
def test_a_few_broken_gaussians_turn_transparent_and_keep_their_places(tmp_path, capsys, for_2dgs):
    gaussians = random_gaussians(50, 1, axes=2).map(torch.Tensor.detach)
    damaged = gaussians.map(torch.clone)
    damaged.means[0, 1] = damaged.sh[1, 2, 0] = damaged.opacity_logits[2] = math.nan
    damaged.rotations[3], damaged.log_scales[4, 0] = 0, math.inf
    damaged.opacity_logits[5], damaged.opacity_logits[6], damaged.log_scales[7, 0] = math.inf, -math.inf, -math.inf
    write_gaussians(tmp_path / "a.ply", damaged, for_2dgs=for_2dgs)
    with showing_progress():
        read = read_gaussians(tmp_path / "a.ply")
    assert "5 of the 50 Gaussians" in capsys.readouterr().err
    assert all(field.isfinite().all() for field in vars(read).values())
    assert read.opacities[:7].tolist() == pytest.approx([0, 0, 0, 0, 0, 1, 0], abs=1e-8)
    assert read.scales[7, 0] < 1e-9
    assert torch.equal(read.means[1:], gaussians.means[1:])
    torch.testing.assert_close(vars(read[8:]), vars(gaussians[8:]), atol=0, rtol=0)


def test_a_text_file_is_read_anew_once_it_changes(tmp_path):
    for x in (1.0, 5.0, 1.0):
        path = write_vertex(tmp_path / "points.ply", POINT | {"x": x}, text=True)
        assert read_points(path).positions.tolist() == [[x, 2, 3]]
