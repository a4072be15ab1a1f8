"""Against the outputs of Pointcept's own code."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.nets.backbones import Segmenter, build_backbone
from bench.nets.checkpoints import load_pointcept
from bench.nets.config import PTV3_PRESETS, SPUNET_PRESETS, Ptv3Config, SpUNetConfig
from bench.nets.losses import segmentation_loss
from bench.nets.serialisation import CURVES, curve_codes
from bench.nets.voxels import Voxels

GOLDEN = Path(__file__).parents[1] / "golden" / "backbones"


def read_json(name):
    return json.loads((GOLDEN / name).read_text(encoding="utf-8"))


def golden_config(name):
    theirs = read_json(f"{name}/config.json")["backbone"]
    if name == "spunet":
        channels, layers = theirs["channels"], theirs["layers"]
        return SpUNetConfig(
            stem_channels=theirs["base_channels"],
            encoder_channels=channels[:4],
            encoder_depths=layers[:4],
            decoder_channels=channels[:3:-1],
            decoder_depths=layers[:3:-1],
        )
    sizes = {
        f"{side}oder_{ours}": theirs[f"{side}_{key}"]
        for side in ("enc", "dec")
        for ours, key in (("channels", "channels"), ("depths", "depths"), ("heads", "num_head"))
    }
    return Ptv3Config(**sizes, patch_size=128)


@pytest.fixture(scope="module")
def scene():
    return {key: torch.from_numpy(value) for key, value in np.load(GOLDEN / "input.npz").items()}


@pytest.mark.parametrize(
    ("name", "version", "suffix"),
    [("ptv3", "v1.6", ""), ("ptv3", "v1.5.1", "_v1.5.1"), ("spunet", "v1.6", "")],
)
def test_logits_and_losses(scene, name, version, suffix):
    model = Segmenter(build_backbone(golden_config(name), 6), 20).eval()
    load_pointcept(GOLDEN / name / "weights.safetensors", model, version)
    labels = scene["segment"]
    with torch.no_grad():
        logits = model(Voxels(scene["coord"], scene["grid_coord"], scene["feat"], torch.zeros_like(labels)))
    np.testing.assert_allclose(logits, np.load(GOLDEN / name / f"logits{suffix}.npy"), rtol=0, atol=5e-5)
    expected = read_json("expected.json")[name + suffix]
    plain, both = (segmentation_loss(logits, labels, lovasz).item() for lovasz in (False, True))
    assert (plain, both - plain) == pytest.approx((expected["cross_entropy"], expected["lovasz"]), abs=1e-5)


@pytest.mark.parametrize("name", ["serialization.npz", "serialization_v1.5.1.npz"])
def test_codes(scene, name):
    expected = np.load(GOLDEN / name)
    codes = curve_codes(scene["grid_coord"], int(expected["depth"]))
    np.testing.assert_array_equal(codes, [expected[curve] for curve in CURVES])


@pytest.mark.parametrize(
    ("name", "presets", "count"), [("ptv3", PTV3_PRESETS, 46_167_572), ("spunet", SPUNET_PRESETS, 39_157_844)]
)
def test_full_size_keys_and_parameters(name, presets, count):
    with torch.device("meta"):
        model = Segmenter(build_backbone(presets["paper"], 6), 20)
    assert {key: list(value.shape) for key, value in model.state_dict().items()} == read_json("keys.json")[name]["keys"]
    assert sum(parameter.numel() for parameter in model.parameters()) == count
