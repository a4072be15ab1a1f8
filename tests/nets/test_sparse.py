import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv3d, conv_transpose3d
from torch.testing import assert_close

from bench.errors import InputError
from bench.nets.sparse.convolve import convolve
from bench.nets.sparse.kernels import merge_neighbours
from bench.nets.sparse.layers import InverseConv, StridedConv, SubmanifoldConv
from bench.nets.sparse.sites import Sites, search_neighbours
from tests.nets.scenes import random_voxels

SIDE = 6
cases = {
    "counts": st.lists(st.integers(1, SIDE**3), min_size=1, max_size=2),
    "c_in": st.sampled_from([1, 6, 16]),
    "c_out": st.sampled_from([3, 16, 40]),
    # Float32 takes the CPU kernels; float64 takes the path of every other device.
    "dtype": st.sampled_from([torch.float32, torch.float64]),
}


def sites_of(counts, side=SIDE):
    voxels = random_voxels(counts, side)
    return Sites(voxels.grid, voxels.batch)


def to_dense(features, sites, side):
    volume = features.new_zeros(sites.shape[0], side, side, side, features.shape[1])
    return volume.index_put((sites.batch, *sites.grid.T), features).permute(0, 4, 1, 2, 3)


def read_at(volume, sites):
    return volume.permute(0, 2, 3, 4, 1)[sites.batch, *sites.grid.T]


def assert_same_function(sparse, dense, inputs):
    assert_close(sparse, dense, rtol=0, atol=1e-4)
    direction = torch.randn_like(dense)
    assert_close(*(torch.autograd.grad(out, inputs, direction) for out in (sparse, dense)), rtol=0, atol=1e-4)


@pytest.fixture(autouse=True, scope="module")
def seeded():
    torch.manual_seed(0)


@given(size=st.sampled_from([1, 3, 5]), **cases)
def test_submanifold_equals_dense(size, counts, c_in, c_out, dtype):
    sites, layer = sites_of(counts), SubmanifoldConv(c_in, c_out, size, bias=True).to(dtype)
    x = torch.randn(len(sites), c_in, dtype=dtype, requires_grad=True)
    dense = conv3d(to_dense(x, sites, SIDE), layer.weight.permute(0, 4, 1, 2, 3), layer.bias, padding=size // 2)
    assert_same_function(layer(x, sites), read_at(dense, sites), [x, layer.weight, layer.bias])


@given(**cases)
def test_strided_equals_dense(counts, c_in, c_out, dtype):
    sites, layer = sites_of(counts), StridedConv(c_in, c_out).to(dtype)
    x = torch.randn(len(sites), c_in, dtype=dtype, requires_grad=True)
    dense = conv3d(to_dense(x, sites, SIDE), layer.weight.permute(0, 4, 1, 2, 3), stride=2)
    assert len(sites.halved.coarse) == dense.any(1).sum()
    assert_same_function(layer(x, sites), read_at(dense, sites.halved.coarse), [x, layer.weight])


@given(**cases)
def test_inverse_equals_dense(counts, c_in, c_out, dtype):
    sites, layer = sites_of(counts), InverseConv(c_in, c_out).to(dtype)
    x = torch.randn(len(sites.halved.coarse), c_in, dtype=dtype, requires_grad=True)
    dense = conv_transpose3d(to_dense(x, sites.halved.coarse, SIDE // 2), layer.weight.permute(4, 0, 1, 2, 3), stride=2)
    assert_same_function(layer(x, sites), read_at(dense, sites), [x, layer.weight])


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40))
def test_both_neighbour_searches_agree(keys):
    keys, steps = torch.tensor(keys), torch.tensor([-7, -1, 0, 1, 7])
    assert_close(merge_neighbours(keys, steps), search_neighbours(keys, steps))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_in_a_shared_cell_each_row_is_its_own_centre_and_the_first_is_the_neighbour(dtype):
    sites = Sites(torch.tensor([[0, 0, 1], [0, 0, 0], [0, 0, 1]]), torch.zeros(3, dtype=torch.long))
    layer = SubmanifoldConv(1, 1).to(dtype)
    torch.nn.init.ones_(layer.weight)
    x = torch.tensor([[1], [10], [100]], dtype=dtype, requires_grad=True)
    out = layer(x, sites)
    out.sum().backward()
    assert out.flatten().tolist() == [11, 11, 110]
    assert x.grad.flatten().tolist() == [2, 3, 1]


@pytest.mark.parametrize("count", [1024, 1025, 2500])
def test_kernels_equal_plain_torch_across_regions(count):
    sites, layer = sites_of([count], side=16), SubmanifoldConv(8, 16)
    x = torch.randn(count, 8, requires_grad=True)
    plain = convolve(x.double(), layer._taps().double(), sites.neighbours(3))
    assert_same_function(layer(x, sites), plain.float(), [x, layer.weight])


def test_results_do_not_depend_on_threads():
    sites, layer = sites_of([1500], side=12), SubmanifoldConv(16, 16)
    x = torch.randn(1500, 16, requires_grad=True)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            out = layer(x, sites)
            results.append((out, *torch.autograd.grad(out, [x, layer.weight], x)))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert_close(*results, rtol=0, atol=0)


def test_autocast_computes_in_half_precision():
    sites, layer, x = sites_of([100]), SubmanifoldConv(8, 8, bias=True), torch.randn(100, 8)
    with torch.autocast("cpu", torch.bfloat16):
        half = layer(x, sites)
    full = layer(x, sites)
    assert half.dtype == torch.bfloat16
    assert_close(half.float(), full, rtol=0, atol=0.03)
    assert_close(*(torch.autograd.grad(out.sum(), layer.weight) for out in (half, full)), rtol=0.02, atol=0.1)


def test_features_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"\(5, 4\), not \(5, 3\)"):
        SubmanifoldConv(4, 4)(torch.zeros(5, 3), sites_of([5]))


def test_cells_that_cannot_be_indexed_are_refused():
    with pytest.raises(InputError, match="stray points"):
        Sites(torch.full((1, 3), 2**21), torch.zeros(1)).neighbours(3)
    with pytest.raises(ValueError, match="not negative"):
        Sites(torch.full((1, 3), -1), torch.zeros(1)).neighbours(3)


def test_spconv_agrees():
    pytest.importorskip("spconv")
    from bench.nets.sparse.spconv import convolve_with_spconv

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu" and torch.get_num_threads() > 1:
        pytest.skip("spconv's CPU build is right only on one thread; set OMP_NUM_THREADS=1")
    voxels = random_voxels([150, 80], SIDE).to(device)
    sites = Sites(voxels.grid, voxels.batch)
    for size in (3, 5, 3):
        layer = SubmanifoldConv(6, 16, size).to(device)
        theirs, ours = convolve_with_spconv(voxels.features, layer.weight, sites), layer(voxels.features, sites)
        assert_close(theirs, ours, rtol=0, atol=2e-3)
        if device == "cuda":  # The CPU build has no backward pass.
            assert_close(*(torch.autograd.grad(out.sum(), layer.weight) for out in (theirs, ours)), rtol=0, atol=0.05)
    assert len(sites.spconv_tables) == 2
