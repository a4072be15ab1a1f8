"""No file runs code or writes outside its folder. Each of these would leave a marker if it did."""

import json
import lzma
import os
import pickle

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from bench.datasets.scannet.classes import twenty_classes
from bench.errors import InputError
from bench.metrics.instances import PredictedInstance
from bench.nets.checkpoints import load_pointcept
from bench.priors.config import EmbeddingConfig
from bench.priors.encoders import load_encoder
from bench.priors.sam import load_sam
from bench.priors.weights import locate
from bench.protocols.files.instances import write_instances
from bench.protocols.files.labels import write_labels
from bench.protocols.files.masks import write_mask
from bench.runs.check import check
from bench.store.bundles import unbundle
from bench.studies.archive import load_records
from bench.studies.arms import Conditions, arms_of
from bench.studies.study import load_study
from tests.datasets.scan_files import write
from tests.inputs.samples import RECORD, SCAN, write_samples

CPU = torch.device("cpu")


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "marker"


@pytest.fixture
def trap(marker):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    pickle.loads(pickle.dumps(Trap()))
    marker.rmdir()  # It works.
    return Trap()


@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize(
    "name",
    [f"scannet/processed/val/{SCAN}/coord.npy", "predictions/array_pred.npy", "predictions/clusters/cluster_lang.npz"],
)
def test_numpy_files_are_never_unpickled(tmp_path, marker, trap, name, is_bare):
    path, read = write_samples(tmp_path)[name]
    if is_bare:
        write(path, pickle.dumps(trap))
    elif path.suffix == ".npz":
        np.savez(path, leaf_feat=np.array([trap]))
    else:
        np.save(path, np.array([trap]))
    with pytest.raises(InputError, match=path.name):
        read()
    assert not marker.exists()


@pytest.mark.parametrize("is_zip", [False, True])
@pytest.mark.parametrize(
    "load",
    [
        lambda path: load_pointcept(path, torch.nn.Linear(1, 1), "v1.6"),
        lambda path: load_sam(path, CPU),
        lambda path: load_encoder(path, EmbeddingConfig(architecture="ViT-S-32-alt"), CPU),
    ],
    ids=["pointcept", "sam", "clip"],
)
def test_a_checkpoint_runs_nothing(tmp_path, marker, trap, load, is_zip):
    torch.save({"state_dict": trap}, tmp_path / "model.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match=r"model\.pt.*(plain weights|no state_dict|[Ww]eights.only|mmap can only)"):
        load(tmp_path / "model.pt")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("config.json", {"auto_map": {"AutoModel": "own.Model"}}),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}),
        ("open_clip_config.json", {"model_cfg": {"text_cfg": {"tokenizer_kwargs": {"trust_remote_code": True}}}}),
        ("config.json", {"vision_config": {"_attn_implementation_internal": "own/kernel"}}),
    ],
)
def test_a_model_that_asks_for_its_own_code_is_refused(tmp_path, name, settings):
    save_file({"weight": np.ones(1)}, tmp_path / "model.safetensors")
    write(tmp_path / name, json.dumps({"attn_implementation": "sdpa", "trust_remote_code": False}))
    assert locate(str(tmp_path)).path == tmp_path
    write(tmp_path / name, json.dumps(settings))
    with pytest.raises(InputError, match=f"{name} asks .* code of its own"):
        locate(str(tmp_path))


@pytest.mark.parametrize("place", ["", "[rows.b]", "[columns.b]", "[rows.b.on.synthetic.on.default]"])
def test_a_study_imports_a_plugin_only_when_trusted(tmp_path, marker, monkeypatch, place):
    write(tmp_path / "own.py", f"open({str(marker)!r}, 'w').close()")
    write(tmp_path / "study.toml", f"{place}\nmethod = '{tmp_path / 'own.py'}:Own'\n[rows.a]")
    monkeypatch.delenv("BENCH_TRUST_FILES", raising=False)
    with pytest.raises(InputError, match=r"own\.py:Own.*BENCH_TRUST_FILES=1"):
        arms_of(load_study(tmp_path / "study.toml"), Conditions("synthetic"))
    assert not marker.exists()
    monkeypatch.setenv("BENCH_TRUST_FILES", "1")
    with pytest.raises(InputError, match="failed to load"):
        arms_of(load_study(tmp_path / "study.toml"), Conditions("synthetic"))
    assert marker.exists()


@pytest.mark.parametrize("setting", ['"method.command" = "touch marker"', 'method.command = "touch marker"'])
def test_a_study_needs_trust_to_name_a_command(tmp_path, monkeypatch, setting):
    write(tmp_path / "study.toml", f'method = "external"\n[rows.a.set]\n{setting}')
    monkeypatch.delenv("BENCH_TRUST_FILES", raising=False)
    with pytest.raises(InputError, match="names code to run: 'touch marker'"):
        load_study(tmp_path / "study.toml")


def test_a_file_of_expected_values_needs_trust_too(tmp_path, marker, monkeypatch):
    write(tmp_path / "own.py", f"open({str(marker)!r}, 'w').close()")
    case = {"method": f"{tmp_path / 'own.py'}:Own", "measured": [1, 1, 1]}
    write(tmp_path / "mine.json", json.dumps({"cases": {"mine": case}}))
    monkeypatch.delenv("BENCH_TRUST_FILES", raising=False)
    with pytest.raises(InputError, match="names code to run"):
        next(check(tmp_path / "mine.json"))
    assert not marker.exists()


def test_a_record_cannot_choose_the_folder_that_is_written_to(tmp_path, marker):
    text = json.dumps(RECORD.model_dump(mode="json") | {"folder": str(marker)})
    write(tmp_path / "pack.jsonl.xz", lzma.compress(text.encode()))
    write(tmp_path / "bare.json", text)
    write(tmp_path / "run" / "record.json", text)
    assert [record.folder for record in load_records(tmp_path)] == [None, None, tmp_path / "run"]


@pytest.mark.parametrize("name", ["../marker", "{marker}", "link/marker"])
def test_a_cache_entry_stays_in_its_folder(tmp_path, marker, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "link").symlink_to(tmp_path)
    index = json.dumps({"result": None, "files": [name.format(marker=marker)]})
    with pytest.raises(ValueError, match="outside its folder"):
        unbundle({"index": np.frombuffer(index.encode(), np.uint8), "0": np.zeros(1, np.uint8)}, tmp_path / "out")
    assert not marker.exists()


@pytest.mark.parametrize("name", ["..", "../marker", "../../marker", "..\\marker", "{marker}", ".", "", "a\0b"])
def test_names_of_scenes_views_and_queries_stay_in_their_folder(tmp_path, marker, name):
    name, out, truth = name.format(marker=marker), tmp_path / "out", twenty_classes().truth(np.zeros(1, int), None)
    write_mask(out, name, name, np.ones((1, 1), bool))
    write_labels(out, name, truth, np.zeros((1, 1), int))
    write_instances(out, name, truth, [PredictedInstance(np.array([0]), 2, 0.5)])
    assert list(tmp_path.iterdir()) == [out]
    assert sum(path.is_file() for path in out.rglob("*")) == 3
