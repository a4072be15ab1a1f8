from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from bench.errors import InputError
from bench.nets.backbones import Segmenter, build_backbone
from bench.nets.config import PTV3_PRESETS, SPUNET_PRESETS
from bench.nets.losses import segmentation_loss
from bench.nets.voxels import Voxels
from tests.nets.scenes import random_voxels, surface_voxels

PTV3, SPUNET = PTV3_PRESETS["default"], SPUNET_PRESETS["default"]
both = pytest.mark.parametrize("config", [PTV3, SPUNET], ids=["ptv3", "spunet"])


def segmenter(config):
    torch.manual_seed(0)
    return Segmenter(build_backbone(config, 6), 2)


def loss_on(model, voxels):
    return segmentation_loss(model(voxels), (voxels.features[:, 0] > 0).long(), lovasz=True)


def gradients(model, loss):
    return torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, list(model.parameters()))])


@both
def test_it_learns(config):
    model, voxels = segmenter(config), random_voxels()
    optimiser, first = torch.optim.Adam(model.parameters(), 3e-3), loss_on(model, voxels).item()
    for _ in range(15):
        optimiser.zero_grad()
        loss_on(model, voxels).backward()
        optimiser.step()
    assert loss_on(model, voxels) < first / 2


@both
def test_evaluation_ignores_the_seed_and_the_other_scenes(config):
    model, voxels = segmenter(config).eval(), random_voxels([200, 40, 150])
    alone = [model(Voxels(*(t[voxels.batch == scene] for t in vars(voxels).values()))) for scene in range(3)]
    assert_close(model(voxels), torch.cat(alone))


@both
def test_training_on_overlaid_scenes_is_repeatable(config):
    voxels = replace(random_voxels([400, 400], side=9), batch=torch.zeros(800, dtype=torch.long))
    results = []
    for _ in range(2):
        model = segmenter(config)
        results.append(gradients(model, loss_on(model, voxels)))
    assert torch.equal(*results)


@both
def test_a_single_voxel_trains(config):
    model = segmenter(config)
    assert gradients(model, loss_on(model, random_voxels([1]))).isfinite().all()


@pytest.mark.parametrize("config", [PTV3.changed({"relative_positions": True}), SPUNET], ids=["ptv3", "spunet"])
def test_autocast_gives_nearly_the_same_gradients(config):
    results = []
    for enabled in (False, True):
        model = segmenter(config)
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            loss = loss_on(model, surface_voxels(1000))
        results.append(gradients(model, loss))
    assert torch.cosine_similarity(*results, dim=0) > 0.9


def test_full_size_ptv3_takes_a_training_step():
    model, voxels = segmenter(PTV3_PRESETS["paper"]), surface_voxels(2100)
    with torch.random.fork_rng():
        before = loss_on(model, voxels)
    before.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    torch.optim.SGD(model.parameters(), 1e-3).step()
    with torch.no_grad():
        assert loss_on(model, voxels) < before


@pytest.mark.parametrize(
    ("config", "change", "message"),
    [
        (PTV3, {"encoder_depths": "1,1"}, "encoder_depths must have 5 entries"),
        (PTV3, {"decoder_heads": "5,1,1,1"}, "among 5 heads"),
        (SPUNET, {"decoder_channels": "8"}, "decoder_channels must have 4 entries"),
        (SPUNET, {"stem_kernel": "4"}, "odd"),
    ],
)
def test_impossible_shapes_are_refused(config, change, message):
    with pytest.raises(InputError, match=message):
        config.changed(change)


def test_asking_for_spconv_without_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("bench.nets.sparse.spconv.find_spec", lambda name: None)
    with pytest.raises(InputError, match="build spconv from its source"):
        build_backbone(SPUNET.changed({"spconv": True}), 6)
