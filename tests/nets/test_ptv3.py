import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from bench.errors import InputError
from bench.nets.backbones import build_backbone
from bench.nets.config import PTV3_PRESETS
from bench.nets.ptv3.attention import PatchAttention, RelativePositionBias
from bench.nets.ptv3.blocks import Block
from bench.nets.ptv3.patches import cut_patches
from bench.nets.serialisation import curve_codes
from tests.nets.scenes import random_voxels

cells = st.tuples(*[st.integers(0, 2**16 - 1)] * 3)


def test_hilbert_curves_visit_every_cell_by_steps_across_a_face():
    grid = random_voxels([512], side=8).grid
    for codes in curve_codes(grid, 3)[2:]:
        assert sorted(codes.tolist()) == list(range(512))
        assert (grid[codes.argsort()].diff(dim=0).abs().sum(1) == 1).all()


@given(cells)
def test_z_order_interleaves_bits(cell):
    bits = "".join(map("".join, zip(*(f"{value:016b}" for value in cell), strict=True)))
    assert curve_codes(torch.tensor([cell]), 16)[0].item() == int(bits, 2)


@given(cells)
def test_a_parent_has_its_childs_code_less_three_bits(cell):
    grid = torch.tensor([cell])
    assert_close(curve_codes(grid, 16) >> 3, curve_codes(grid >> 1, 15))


def test_a_scene_too_wide_for_the_codes_is_refused():
    with pytest.raises(InputError, match="70001 voxels across"):
        curve_codes(torch.tensor([[70_000, 0, 0]]), 17)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.integers(1, 12))
def test_attention_with_relative_positions_equals_a_loop_over_voxels(counts, size):
    torch.manual_seed(0)
    voxels, heads = random_voxels(counts, channels=8), 2
    layer = PatchAttention(8, heads, RelativePositionBias(size, heads))
    table, reach = torch.nn.init.normal_(layer.rpe.rpe_table), layer.rpe.reach
    order = (voxels.batch + torch.rand(len(voxels)) / 2).argsort()
    q, k, v = layer.qkv(voxels.features).view(-1, 3, heads, 4).unbind(1)
    expected = torch.empty(len(voxels), 8)
    for scene in order.split(counts):
        for rank, row in enumerate(scene):
            patch = scene[: (rank // size + 1) * size][-size:]
            offsets = (voxels.grid[row] - voxels.grid[patch]).clamp(-reach, reach)
            bias = sum(table[axis * (2 * reach + 1) + reach + offsets[:, axis]] for axis in range(3))
            weights = ((q[row] * k[patch]).sum(2) / 2 + bias).softmax(0)
            expected[row] = layer.proj((weights[..., None] * v[patch]).sum(0).flatten())
    actual = layer(voxels.features, voxels.grid, cut_patches(voxels.batch, size).reordered(order))
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out.sum(), table) for out in (actual, expected)))


def test_the_bias_table_has_the_published_shape():
    assert RelativePositionBias(128, 2).rpe_table.shape == (93, 2)


@pytest.mark.parametrize("shuffle", [False, True])
def test_orders_are_shuffled_by_torchs_generator_in_training(shuffle):
    model = build_backbone(PTV3_PRESETS["default"].changed({"drop_path": 0, "shuffle_orders": shuffle}), 6)
    outputs = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        outputs.append(model(random_voxels()))
    assert torch.equal(*outputs) != shuffle


def test_drop_path_drops_whole_voxels_and_keeps_the_mean():
    torch.manual_seed(0)
    block = Block(4, 1, 0.25, PTV3_PRESETS["default"])
    dropped = block._drop(torch.ones(10_000, 4), block.draw(10_000, torch.device("cpu")), 0)
    assert (dropped == dropped[:, :1]).all()
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


def test_drop_rates_rise_with_depth():
    with torch.device("meta"):
        model = build_backbone(PTV3_PRESETS["paper"], 6)
    rates = [block.drop_path for block in model.modules() if isinstance(block, Block)]
    assert rates == pytest.approx([0.3 * i / 13 for i in range(14)] + [0.3 * i / 7 for i in range(7, -1, -1)])
