import json
import subprocess
import sys
from pathlib import Path

import pytest

from bench.cli.main import main
from bench.runs.record import Record, SceneDetails
from tests.runs.test_run import ORACLE

RUN = ["run", "--method", "treegs", "--dataset", "synthetic"]
TINY = [word for key, value in ORACLE.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["bench", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return command


def test_json_is_alone_on_stdout(tmp_path):
    done = subprocess.run(
        [Path(sys.executable).with_name("bench"), *RUN, *TINY, "--json"], cwd=tmp_path, capture_output=True, check=True
    )
    result = json.loads(done.stdout)
    assert [result[key] for key in ("method", "dataset", "protocol", "scale")] == [
        "treegs",
        "synthetic",
        "lerf-3d",
        "whole",
    ]
    assert 0 < result["metrics"]["miou"] == result["scenes"]["scene0"]["miou"] <= 1
    assert set(result["stages"]["geometry"]) >= {"seconds", "peak_rss_mb", "peak_vram_mb", "cached"}
    assert b"scene0: geometry" in done.stderr
    assert (tmp_path / result["folder"] / "record.json").is_file()


def test_the_table_gives_percentages_and_flags_an_oracle(command):
    miou = json.loads(command(*RUN, *TINY, "--json")[1])["metrics"]["miou"]
    status, table, _ = command(*RUN, *TINY)
    assert status == 0
    assert all(
        text in table
        for text in (f"{100 * miou:.1f}", "ORACLE", "reimplementation", "geometry.steps=300", "mug handle")
    )


def test_a_failed_scene_is_status_1_and_names_stay_text(command, monkeypatch):
    details = SceneDetails(rows=[{"query": "[b]x[/b] :mug:", "iou": 0.5}])
    fields = {"scenes": {"[/a]": {"miou": 0.5}}, "details": {"[/a]": details}, "failed": {"b": "Boom"}}
    record = Record(method="m", dataset="d", protocol="p", protocol_version=1, scale="whole", **fields)
    monkeypatch.setattr("bench.runs.run.run", lambda *args, **kwargs: record)
    status, table, _ = command(*RUN)
    assert status == 1
    assert all(text in table for text in ("[b]x[/b] :mug:", "[/a]", "FAILED"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "tregs"], "Did you mean 'treegs'?"),
        (["--dataset", "lerf-ovs"], "Did you mean 'lerf_ovs'?"),
        (["--protocol", "lerf3d"], "Did you mean 'lerf-3d'?"),
        (["--scale", "parts"], "Did you mean 'part'?"),
        (["--preset", "Paper"], "Did you mean 'paper'?"),
        (["--scene", "scene_0"], "Did you mean 'scene0'?"),
        (["--device", "gpu"], "Unknown device 'gpu'"),
        (["--set", "csd=false"], "Did you mean 'method.csd'?"),
        (["--set", "method.csd"], "--set method.csd=VALUE"),
        (["--set", "hold_out_every=1"], "every view"),
        (["--set", "method.cascade=whole", "--scale", "part"], "no part scale"),
        (["--set", "geometry.ply=absent.ply"], "absent.ply"),
        (["--set", "embeddings.model=absent.safetensors"], "absent.safetensors does not exist"),
        (["--protocol", "scannet-instance"], "cannot answer"),
        (["--dataset", "lerf_ovs"], "drive.google.com"),
        (["--dataset", "lerf_ovs"], "datasets/lerf_ovs/"),
        (["--set", "masks.model=./absent", "--set", "embeddings.model=."], "holds no model.safetensors"),
        (["--set", "geometry.ply=~nobody-at-all/x.ply"], "x.ply"),
        (["--out", "/dev/null/runs"], "Cannot write to"),
        (["--data", "."], "Leave out --data"),
    ],
)
def test_bad_input_is_status_2_with_one_message(command, tmp_path, arguments, message):
    status, stdout, stderr = command(*RUN, *arguments, "--json")
    assert (status, stdout, stderr.count("error: ")) == (2, "", 1)
    assert message in stderr
    assert not any(tmp_path.glob("runs/*"))


def test_list_names_what_can_be_run(command):
    listed = json.loads(command("list", "--json")[1])
    assert {"treegs", "synthetic", "lerf_ovs", "lerf-3d"} <= {name for names in listed.values() for name in names}
    assert "lerf-3d-visible" in command("list")[1]
    assert "geometry.steps=2000  (paper: 30000)" in command("list", "--settings")[1]


@pytest.mark.parametrize("method", ["treegs", "gcept", "ptv3", "spunet"])
def test_every_setting_is_explained(command, method):
    settings = json.loads(command("list", "--settings", "--method", method, "--json")[1])
    assert [key for key, setting in settings.items() if not setting["help"]] == []


def test_listing_imports_neither_torch_nor_numba():
    script = "import sys, bench.cli.main; bench.available(); print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
