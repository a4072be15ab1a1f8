import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement

from bench.errors import InputError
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


@pytest.mark.parametrize("axes", [2, 3])
def test_an_empty_selection_is_written_in_the_standard_layout(tmp_path, axes):
    write_gaussians(tmp_path / "a.ply", random_gaussians(0, 3, axes))
    columns = PlyData.read(tmp_path / "a.ply")["vertex"].properties
    assert [column.val_dtype for column in columns] == ["f4"] * (59 + axes)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (POINT, "plain point cloud"),
        ({"packed_position": np.uint32(1)}, "compressed"),
        ({key: value for key, value in GAUSSIAN.items() if key != "scale_1"}, "lack the numbers scale_1"),
        ({key: value for key, value in GAUSSIAN.items() if key != "opacity"}, "lack the numbers opacity"),
        (GAUSSIAN | {"f_rest_9": 0.0}, "10 f_rest values"),
        (GAUSSIAN | {"scale_1": math.nan}, "first in 'scale_1' of vertex 0"),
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
    with pytest.raises(InputError, match="is a compressed splat file"):
        read_gaussians(sample_data / "formats/guitar.compressed.ply")
