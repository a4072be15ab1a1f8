"""Our ordering of SAM's arithmetic, against the forward pass of transformers."""

import numpy as np
import pytest
import torch
from transformers import SamConfig, SamModel

from bench.datasets.synthetic.dataset import Synthetic
from bench.priors import sam as adapters
from bench.priors.config import MaskConfig
from bench.priors.sam_decoder import ImageDecoder
from bench.priors.sam_encoder import encode
from bench.priors.weights import locate

CPU = torch.device("cpu")
POINTS = np.array([[0.2, 0.7], [0.5, 0.5], [0.9, 0.1]])


def random_sam(side, window=7):
    """Every parameter is random, since transformers starts biases and positions at zero."""
    vision = {"hidden_size": 24, "mlp_dim": 40, "num_attention_heads": 3, "output_channels": 32, "num_pos_feats": 16}
    layers = {"num_hidden_layers": 3, "global_attn_indexes": [1], "window_size": window}
    config = SamConfig(
        vision_config=vision | layers | {"image_size": side},
        prompt_encoder_config={"hidden_size": 32, "image_size": side},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 48, "num_attention_heads": 4, "iou_head_hidden_dim": 16},
    )
    torch.manual_seed(0)
    model = SamModel(config).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.normal_("norm" in name and name.endswith("weight"), 0.25)
    return model


@pytest.mark.parametrize(("window", "threads"), [(7, 1), (5, 8), (32, 64)], ids=["padded", "exact", "oversized"])
def test_the_encoder_is_exact(window, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    model, pixels = random_sam(320, window).double(), torch.randn(1, 3, 320, 320).double()
    expected = model.get_image_embeddings(pixels)
    torch.testing.assert_close(encode(model.vision_encoder, pixels), expected, rtol=0, atol=1e-10)


def test_the_decoder_is_exact():
    decoder = random_sam(320).mask_decoder.double()
    (image, positions), prompts = torch.randn(2, 1, 32, 25, 25).double(), torch.randn(1, 3, 2, 32).double()
    expected = [output[0] for output in decoder(image, positions, prompts, 0, multimask_output=True)]
    torch.testing.assert_close(ImageDecoder(decoder, image[0], positions[0])(prompts[0]), expected, rtol=0, atol=1e-10)


def ours_and_stock(folder, monkeypatch, dtype):
    """Logits and predicted IoUs through `load_sam` in this precision, and through transformers in float32."""
    for module in ("sam", "weights"):
        monkeypatch.setattr(f"bench.priors.{module}.inference_dtype", lambda _: dtype)
    seen = []
    monkeypatch.setattr(adapters, "encode", lambda encoder, pixels: seen.append(pixels) or encode(encoder, pixels))
    sam = adapters.load_sam(folder, CPU)
    sam.look_at(Synthetic().capture("scene0").views[1].image())
    with torch.inference_mode():
        points = torch.tensor(POINTS * (1024, 768)).float()[None, :, None]
        stock = SamModel.from_pretrained(folder)(pixel_values=seen[0].float(), input_points=points)
    return sam.prompt(POINTS), (stock.pred_masks[0], stock.iou_scores[0])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)], ids=str)
def test_the_adapter_gives_the_stock_masks(tmp_path, monkeypatch, dtype, tolerance):
    random_sam(1024).save_pretrained(tmp_path)
    for ours, stock in zip(*ours_and_stock(tmp_path, monkeypatch, dtype), strict=True):
        assert (ours - stock).norm() < tolerance * stock.norm()


@pytest.mark.slow
@pytest.mark.models
def test_the_real_model_gives_the_stock_masks(monkeypatch):
    ours, stock = ours_and_stock(locate(MaskConfig().model).path, monkeypatch, torch.float32)
    torch.testing.assert_close(ours[1], stock[1], rtol=0, atol=1e-3)
    assert ((ours[0] > 0) != (stock[0] > 0)).sum() < 1e-4 * (stock[0] > 0).sum()
