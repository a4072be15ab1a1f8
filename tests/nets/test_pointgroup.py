import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from torch.nn.functional import one_hot

from bench.nets.backbones import build_backbone
from bench.nets.config import PTV3_PRESETS, SPUNET_PRESETS, PointGroupConfig
from bench.nets.pointgroup import PointGroup
from bench.nets.sparse.clusters import radius_clusters
from tests.nets.scenes import random_voxels


@given(st.integers(1, 200), st.floats(0.02, 0.5), st.integers(0, 1000))
def test_clusters_are_the_components_of_the_radius_graph(count, radius, seed):
    generator = torch.Generator().manual_seed(seed)
    points = torch.rand(count, 3, generator=generator, dtype=torch.float64) - 0.5
    kinds = torch.randint(2, (count,), generator=generator)
    graph = ((points[:, None] - points).norm(dim=2) < radius) & (kinds[:, None] == kinds)
    _, expected = connected_components(graph.numpy())
    actual = radius_clusters(points, kinds, radius)
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def test_collapsed_objects_exactly_a_radius_apart_stay_apart():
    """There are ten billion near pairs here."""
    points = torch.tensor([[0.0, 0, 0], [0.5, 0, 0]]).repeat(100_000, 1)
    assert np.bincount(radius_clusters(points, torch.zeros(200_000, dtype=torch.long), 0.5)).tolist() == [100_000] * 2


def network(config=SPUNET_PRESETS["default"], stuff=(0,), min_voxels=5):
    torch.manual_seed(0)
    return PointGroup(build_backbone(config, 6), 3, stuff, PointGroupConfig(min_voxels=min_voxels))


@pytest.fixture
def truth():
    """Two scenes, each with a floor and two objects, whose ids repeat; and the exact outputs for them."""
    voxels = random_voxels([300, 300])
    instances = voxels.grid[:, 0] // 4
    offsets = torch.zeros(600, 3)
    for key in range(6):
        members = 3 * voxels.batch + instances == key
        offsets[members] = voxels.coord[members].mean(0) - voxels.coord[members]
    classes = instances.clamp(max=1)
    offsets[classes == 0] = 9
    return voxels, classes, instances, (30 * one_hot(classes, 3).float(), offsets)


def test_exact_outputs_give_the_least_loss_and_the_true_objects(truth):
    voxels, classes, instances, outputs = truth
    model = network()
    model.forward = lambda voxels: outputs
    assert model.loss(voxels, classes, instances) == pytest.approx(-1, abs=1e-4)
    expected = [np.flatnonzero((voxels.batch == scene) & (instances == i)).tolist() for scene in (0, 1) for i in (1, 2)]
    proposals = model.propose(voxels)
    assert sorted(members.tolist() for members, _, _ in proposals) == sorted(expected)
    assert {(label, score) for _, label, score in proposals} == {(1, 1.0)}
    model.config = PointGroupConfig(min_voxels=max(map(len, expected)))
    assert model.propose(voxels) == []


@pytest.mark.parametrize("presets", [PTV3_PRESETS, SPUNET_PRESETS], ids=["ptv3", "spunet"])
def test_the_loss_reaches_every_parameter(truth, presets):
    model = network(presets["default"])
    model.loss(*truth[:3]).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert model.bias_head[3].weight.grad.any()


def test_a_scene_of_stuff_alone_has_a_finite_loss_and_no_proposals(truth):
    model = network(stuff=(0, 1, 2))
    assert model.loss(*truth[:3]).isfinite()
    assert model.eval().propose(truth[0]) == []
