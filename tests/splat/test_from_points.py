import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from bench.scene.camera import Camera
from bench.scene.points import PointCloud
from bench.splat.from_points import gaussians_from_groups, group_by_cell
from bench.splat.harmonics import colours

seeds = st.integers(0, 10_000)


def seeded(positions, cell, normals=None, flat=False, sh_degree=1):
    rgb = np.random.default_rng(0).integers(0, 256, positions.shape, np.uint8)
    of_point, points = group_by_cell(positions, cell), PointCloud(positions, rgb)
    return gaussians_from_groups(points, of_point, normals, flat=flat, sh_degree=sh_degree, opacity=0.5), rgb


def lattice(side, spacing):
    return np.stack(np.meshgrid(np.arange(side), np.arange(side), [0]), axis=-1).reshape(-1, 3) * spacing


@given(seeds, st.integers(1, 200), st.sampled_from([1e-9, 0.5, 10]))
def test_points_share_a_group_exactly_when_they_share_a_cell(seed, count, cell):
    positions = np.random.default_rng(seed).normal(size=(count, 3))
    expected = np.unique(np.floor(positions / cell)[:, ::-1], axis=0, return_inverse=True)[1]
    np.testing.assert_array_equal(group_by_cell(positions, cell), expected.ravel())


@given(seeds, st.integers(0, 3))
def test_a_full_cell_has_the_mean_shape_and_colour_of_its_points(seed, degree):
    rng = np.random.default_rng(seed)
    positions = Rotation.random(rng=rng).apply(rng.normal(size=(300, 3)) * [1, 0.6, 0.1]) + 50
    gaussians, rgb = seeded(positions, 100, sh_degree=degree)
    covariance, expected = (gaussians.axes @ gaussians.axes.mT)[0].numpy(), np.cov(positions.T, bias=True)
    np.testing.assert_allclose(gaussians.means[0], positions.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(covariance, 2.5**2 * expected, atol=1e-4)
    assert gaussians.sh.shape == (1, (degree + 1) ** 2, 3)
    np.testing.assert_allclose(colours(gaussians, Camera(1, 1, 1, 1, 0, 0, np.eye(4)))[0], rgb.mean(0) / 255, atol=1e-5)


@given(seeds, st.sampled_from([0.01, 0.04, 0.07]), st.booleans())
def test_cells_of_few_points_lie_in_their_neighbours_surface(seed, cell, flat):
    turn = Rotation.random(rng=np.random.default_rng(seed))
    gaussians, _ = seeded(turn.apply(lattice(15, 0.03)), cell, flat=flat)
    assert gaussians.is_flat == flat
    assert np.abs(gaussians.normals.numpy() @ turn.apply([0, 0, 1])).min() > 0.999
    assert 0.01 < gaussians.scales[:, :2].min() <= gaussians.scales.max() < 0.12


@pytest.mark.parametrize("flat", [True, False])
def test_given_normals_orient_the_gaussians_unless_they_are_zero(flat):
    positions = lattice(6, 1.0)
    normals = np.tile([0, 3.0, -4], (36, 1))
    normals[:6] = 0
    found = seeded(positions, 0.5, normals, flat)[0].normals[group_by_cell(positions, 0.5)]
    torch.testing.assert_close(found[6:], torch.tensor([0, 0.6, -0.8]).expand(30, 3))
    torch.testing.assert_close(found[:6, 2].abs(), torch.ones(6))


@pytest.mark.parametrize("positions", [np.zeros((1, 3)), np.ones((20, 3)), np.arange(20.0)[:, None] * [1, 2, 3]])
def test_lone_repeated_and_collinear_points_give_finite_gaussians(positions):
    assert all(tensor.isfinite().all() for tensor in vars(seeded(positions, 5)[0]).values())
