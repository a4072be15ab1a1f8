"""The adapters around pretrained models. Those that cannot be downloaded everywhere run with random weights."""

import json

import numpy as np
import open_clip
import pytest
import segment_anything
import torch
from safetensors.torch import save_file

from bench.datasets.synthetic.dataset import Synthetic
from bench.errors import InputError
from bench.metrics.masks import iou
from bench.priors.config import LANGSPLAT_CLIP, EmbeddingConfig, MaskConfig
from bench.priors.encoders import crop, load_encoder
from bench.priors.langsplat import LangSplatPriors, require_matching_encoder
from bench.priors.masks import Masks
from bench.priors.pretrained import Embedder
from bench.priors.sam import load_sam
from bench.priors.weights import locate
from bench.store.cache import Cache

CPU = torch.device("cpu")
TINY_CLIP = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16},
    "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 1, "layers": 1},
}


@pytest.fixture(scope="module")
def frame():
    dataset = Synthetic()
    labelled = dataset.labelled_frames("scene0")[0]
    return next(view for view in dataset.capture("scene0").views if view.name == labelled.view), labelled


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A random OpenCLIP model, and its folder as the hub would lay it out."""
    folder = tmp_path_factory.mktemp("laion2b_s34b_b88k")
    torch.manual_seed(0)
    model = open_clip.CLIP(**TINY_CLIP).eval()
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY_CLIP}))
    (folder / "tiny.json").write_text(json.dumps(TINY_CLIP))
    open_clip.add_model_config(folder / "tiny.json")
    return model, folder


@pytest.mark.models
@pytest.mark.parametrize("name", [MaskConfig().model, "facebook/sam2.1-hiera-tiny"])
def test_sam_outlines_the_thing_under_a_point(name, frame):
    view, labelled = frame
    truth = labelled.masks["traffic cone"]
    sam = load_sam(locate(name).path, CPU)
    sam.look_at(view.image())
    logits, _ = sam.prompt(np.median(np.argwhere(truth), axis=0)[None, ::-1] / truth.shape[::-1])
    assert max(iou(mask, truth) for mask in (sam.resize(logits[0], *truth.shape) > 0).numpy()) > 0.85
    assert sam.features().shape == (48 if sam.pads else 64, 64, 256)


@pytest.mark.models
def test_siglip_names_the_toys(frame):
    view, labelled = frame
    names = ["mug", "chair", "traffic cone", "apple"]
    encoder = load_encoder(locate(EmbeddingConfig().model).path, EmbeddingConfig(), CPU)
    crops = encoder.embed_masks(view.image(), Masks.painted([labelled.masks[n] for n in names], [0] * 4, 288, 384))
    assert [int((crops @ encoder.embed_text(name)).argmax()) for name in names] == [0, 1, 2, 3]


def test_a_pth_checkpoint_gives_the_masks_of_its_own_package(tmp_path, frame, monkeypatch):
    def shallow_vit_b():
        return segment_anything.build_sam_vit_b.__globals__["_build_sam"](768, 1, 12, [])

    monkeypatch.setitem(segment_anything.sam_model_registry, "vit_b", shallow_vit_b)
    torch.manual_seed(0)
    predictor, image = segment_anything.SamPredictor(shallow_vit_b().eval()), frame[0].image()
    torch.save(predictor.model.state_dict(), tmp_path / "sam.pth")
    predictor.set_image(image)
    expected, quality, _ = predictor.predict(np.array([[96.0, 216.0]]), np.ones(1), return_logits=True)

    sam = load_sam(locate(str(tmp_path / "sam.pth")).path, CPU)
    sam.look_at(image)
    logits, our_quality = sam.prompt(np.array([[0.25, 0.75]]))
    np.testing.assert_allclose(our_quality[0], quality, atol=1e-3)
    assert np.corrcoef(sam.resize(logits[0], 288, 384).ravel(), expected.ravel())[0, 1] > 0.95
    assert np.corrcoef(sam.features().ravel(), predictor.features[0, :, :48].permute(1, 2, 0).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("name", ["", "open_clip_model.safetensors"])
def test_open_clip_loads_from_a_folder_or_a_file(clip, frame, name):
    (model, folder), (view, labelled) = clip, frame
    encoder = load_encoder(locate(str(folder / name)).path, EmbeddingConfig(architecture="tiny"), CPU)
    pixels = torch.from_numpy(crop(view.image(), labelled.masks["mug"], 32)) / 255
    pixels = (pixels - torch.tensor(open_clip.OPENAI_DATASET_MEAN)) / torch.tensor(open_clip.OPENAI_DATASET_STD)
    with torch.no_grad():
        image = model.encode_image(pixels.permute(2, 0, 1)[None], normalize=True)
        text = model.encode_text(open_clip.get_tokenizer("tiny")(["a mug"]), normalize=True)
    masks = Masks.painted([labelled.masks["mug"]], [0], 288, 384)
    np.testing.assert_allclose(encoder.embed_masks(view.image(), masks), image, atol=1e-5)
    np.testing.assert_allclose(encoder.embed_text("a mug"), text[0], atol=1e-5)


def test_a_truncated_model_is_refused_before_it_is_loaded(clip, tmp_path):
    (tmp_path / "model.safetensors").write_bytes((clip[1] / "open_clip_model.safetensors").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors.*download it again"):
        locate(str(tmp_path))


def test_a_model_of_the_wrong_kind_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match=r"does not load as SAM.*'bert'"):
        load_sam(tmp_path, CPU)


def test_a_failed_download_names_the_model_and_the_way_out(monkeypatch):
    def unreachable(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    with pytest.raises(InputError, match=r"'some/model' cannot be downloaded.*no route.*local copy"):
        locate("some/model")


class TestLangSplatFeatures:
    @pytest.fixture
    def read(self, clip, frame, tmp_path):
        def read(width=16, shape=(288, 384), top_id=3):
            maps = np.full((4, *shape), -1, np.float32)
            maps[0, :9], maps[1, :2], maps[2, :4], maps[3, :8] = 0, 1, 2, top_id
            np.save(tmp_path / f"{frame[0].name}_s.npy", maps)
            np.save(tmp_path / f"{frame[0].name}_f.npy", np.eye(4, width, dtype=np.float32))
            priors = LangSplatPriors(tmp_path, frame[:1], Embedder(EmbeddingConfig(model=str(clip[1])), Cache(), CPU))
            masks = priors.masks(frame[0])
            return Masks(**masks.load()), priors.embeddings(frame[0], masks).load()["embeddings"]

        return read

    def test_levels_run_from_whole_to_subpart_with_their_rows(self, read):
        masks, embeddings = read()
        assert (masks.labels >= 0).any(axis=2).sum(axis=1).tolist() == [8, 4, 2]
        assert embeddings[masks.labels[:, 0, 0]].argmax(axis=1).tolist() == [3, 2, 1]

    @pytest.mark.parametrize(
        ("fault", "message"),
        [({"width": 3}, "gives 16 dimensions"), ({"shape": (288, 288)}, "384x288 image"), ({"top_id": 4}, "mask 4")],
    )
    def test_files_that_do_not_fit_are_refused(self, read, fault, message):
        with pytest.raises(InputError, match=message):
            read(**fault)

    def test_another_text_encoder_is_refused(self):
        require_matching_encoder(EmbeddingConfig(model=LANGSPLAT_CLIP))
        with pytest.raises(InputError, match=f"--set embeddings.model={LANGSPLAT_CLIP}"):
            require_matching_encoder(EmbeddingConfig())
