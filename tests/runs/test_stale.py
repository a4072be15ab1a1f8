"""Every edit here keeps the file's size and time, so only its content can tell."""

import io
import json
import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.numpy import load_file, save

import bench
from bench.datasets.synthetic.dataset import Synthetic
from bench.priors.config import EmbeddingConfig
from bench.priors.pretrained import Embedder
from bench.scene.gaussians_ply import read_gaussians, write_gaussians
from bench.store.cache import Cache
from bench.store.digest import digest
from bench.store.npz import read_arrays
from tests.runs.captures import write_capture
from tests.runs.test_supervised import settings_of

WITNESS = """
import os
import numpy as np
from bench.config import PRESETS, Config
from bench.store.digest import digest

class Settings(Config):
    number: int = 1
    table: str = ""

class Model(dict):
    def arrays(self):
        return self

    def select_by_text(self, query, scale):
        return self["selection"]

class Witness:
    version, model_type, scales, presets = 1, Model, ("whole",), dict.fromkeys(PRESETS, Settings())

    def __init__(self, config):
        self.config = config

    def models(self):
        return {"method.own": os.environ["OWN_MODEL"]}

    def fit(self, scene, seed):
        seen = {
            "image": lambda: [view.image() for view in scene.photos],
            "pose": lambda: [view.camera for view in scene.photos],
            "gaussians": lambda: [tensor.numpy() for tensor in vars(scene.gaussians).values()],
            "model": lambda: open(os.environ["OWN_MODEL"], "rb").read(),
            "table": lambda: open(self.config.table).read(),
            "code": lambda: "first",
        }
        parts = {}
        for name, see in seen.items():
            parts |= scene.remember(name, (), lambda: {name: np.array(digest(see()))})
        return Model(parts, setting=np.array(self.config.number), selection=np.ones(len(scene.gaussians), bool))

    def load(self, arrays):
        return Model(arrays)
"""


def overwrite(path, data):
    status = path.stat()
    assert len(data) == status.st_size
    assert data != path.read_bytes()
    with path.open("r+b") as file:
        file.write(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def substitute(path, old, new):
    overwrite(path, path.read_bytes().replace(old, new))


def plain_png(pixels):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()


def weights(value):
    return save({"weight": np.array([value])})


def test_each_edit_reaches_the_result(tmp_path, monkeypatch):
    capture, model = write_capture(tmp_path / "data"), tmp_path / "own.safetensors"
    image, poses, splat = capture / "images/frame_00002.png", capture / "transforms.json", tmp_path / "splat.ply"
    pixels = np.array(PIL.Image.open(image))
    image.write_bytes(plain_png(pixels))
    model.write_bytes(weights(1))
    (tmp_path / "table.txt").write_text("first")
    (tmp_path / "witness.py").write_text(WITNESS)
    monkeypatch.setenv("OWN_MODEL", str(model))
    settings = {"priors": "none", "geometry.steps": 60, "method.table": str(tmp_path / "table.txt")}
    last = {}

    def changed():
        """What the method saw, or the protocol asked, that differs from the run before."""
        options = {"data": tmp_path / "data", "settings": settings, "out": tmp_path / "runs", "pictures": False}
        record = bench.run(f"{tmp_path / 'witness.py'}:Witness", "lerf_ovs", **options)
        assert not record.failed
        seen = {name: str(value) for name, value in read_arrays(record.folder / "scenes/toys/model.npz").items()}
        seen["label"] = sorted(row["query"] for row in record.details["toys"].rows)
        different = {name for name in seen if seen[name] != last.get(name)} - {"selection"}
        last.update(seen, folder=record.folder)
        return different

    def move_a_camera():
        x = repr(json.loads(poses.read_text())["frames"][2]["transform_matrix"][0][3])
        at = x.index(".") + 3
        substitute(poses, x.encode(), f"{x[:at]}{(int(x[at]) + 1) % 10}{x[at + 1 :]}".encode())

    changed()
    assert changed() == set()
    substitute(tmp_path / "data/label/toys/frame_00006.json", b'"mug"', b'"cup"')
    assert changed() == {"label"}
    settings["method.number"] = 2
    assert changed() == {"setting"}
    substitute(tmp_path / "witness.py", b"first", b"other")
    assert changed() == {"code"}
    substitute(tmp_path / "table.txt", b"first", b"other")
    assert changed() == {"table"}
    overwrite(model, weights(2))
    assert changed() == {"model"}
    overwrite(image, plain_png(pixels // 2))
    assert changed() == {"image", "gaussians"}
    move_a_camera()
    assert changed() == {"pose", "gaussians"}

    fitted = read_gaussians(last["folder"] / "scenes/toys/gaussians.ply")
    write_gaussians(splat, fitted)
    write_gaussians(tmp_path / "reversed.ply", fitted.map(lambda tensor: tensor.flip(0)))
    settings["geometry.ply"] = str(splat)
    changed()
    overwrite(splat, (tmp_path / "reversed.ply").read_bytes())
    assert changed() == {"gaussians"}
    overwrite(image, plain_png(pixels))
    assert changed() == {"image"}


def test_an_edited_encoder_embeds_anew(tmp_path, monkeypatch):
    def load_encoder(path, *_):
        return SimpleNamespace(embed_text=lambda text: load_file(path)["weight"])

    def embed():
        return Embedder(EmbeddingConfig(model=str(model)), Cache(), torch.device("cpu")).embed_text("mug")

    monkeypatch.setattr("bench.priors.pretrained.load_encoder", load_encoder)
    (model := tmp_path / "encoder.safetensors").write_bytes(weights(1))
    assert embed() == 1
    overwrite(model, weights(2))
    assert embed() == 2


@pytest.mark.parametrize("part", ["labels", "colours"])
def test_an_edited_training_scan_trains_anew(tmp_path, monkeypatch, part):
    def trained():
        record = bench.run("spunet", "synthetic", settings=settings_of("spunet"), out=tmp_path, pictures=False)
        return digest(read_arrays(record.folder / "training/weights.npz"))

    def edited(self, scene):
        found = read(self, scene)
        if scene != "train3":
            return found
        if part == "labels":
            return replace(found, classes=np.roll(found.classes, 1000))
        return replace(found, points=replace(found.points, colours=255 - found.points.colours))

    before, name = trained(), "point_truth" if part == "labels" else "capture"
    read = getattr(Synthetic, name)
    monkeypatch.setattr(Synthetic, name, edited)
    assert trained() != before


def runs_left(study, settings, out):
    return sum(map(len, bench.Ablation(study, settings=settings, seeds=1, out=out).schedule.batches()))


def test_a_study_runs_again_after_an_edit_to_a_training_scan(tmp_path, monkeypatch):
    def edited(self, scene):
        found = capture(self, scene)
        return replace(found, points=replace(found.points, colours=found.points.colours // (1 + (scene == "train3"))))

    (study := tmp_path / "own.toml").write_text('method = "spunet"\ndataset = "synthetic"\n[rows]\nplain = {}')
    bench.run("spunet", "synthetic", settings=settings_of("spunet"), out=tmp_path, pictures=False)
    assert runs_left(study, settings_of("spunet"), tmp_path) == 0
    capture = Synthetic.capture
    monkeypatch.setattr(Synthetic, "capture", edited)
    assert runs_left(study, settings_of("spunet"), tmp_path) == 1


def test_a_study_runs_again_after_an_edit_to_a_model(tmp_path, monkeypatch):
    (model := tmp_path / "own.safetensors").write_bytes(weights(1))
    (study := tmp_path / "own.toml").write_text('method = "lift"\ndataset = "synthetic"\n[rows]\nplain = {}')
    monkeypatch.setattr("bench.methods.lift.method.Lift.models", lambda _: {"method.own": str(model)}, raising=False)
    settings = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 10}
    bench.run("lift", "synthetic", settings=settings, out=tmp_path, pictures=False)
    assert runs_left(study, settings, tmp_path) == 0
    overwrite(model, weights(2))
    assert runs_left(study, settings, tmp_path) == 1
