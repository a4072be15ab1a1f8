import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import bench
from bench.cli.main import app
from bench.runs.conform import conform
from tests.runs.outside import EXAMPLES, TINY

EXAMPLE = (EXAMPLES / "average.py").read_text()
SELECTION = "return similarity > 0.8 * similarity.max()"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def plugin(tmp_path):
    def write(*edits, name="my method.py"):
        source = EXAMPLE
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        (tmp_path / name).write_text(source)
        return f"{tmp_path / name}:Average"

    return write


def run(method, changes=(), **options):
    return bench.run(method, "synthetic", settings=TINY | dict(changes), pictures=False, **options)


def install(folder, monkeypatch, **points):
    info = folder / "mine-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    lines = [f"{name} = {value}" for name, value in points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[splatbench.methods]", *lines]))
    monkeypatch.syspath_prepend(folder)


def test_the_example_is_short_and_finds_wholes_from_outside_the_checkout(plugin):
    assert len(EXAMPLE.splitlines()) < 40
    record = run(plugin())
    assert record.method == "my method.py:Average"
    assert record.groups["whole"]["miou"] > 0.8
    assert run(plugin()).stages["method"].cached


def test_an_edit_to_the_file_or_to_what_it_imports_is_never_answered_from_the_cache(plugin, tmp_path):
    helper = tmp_path / "limits.py"
    method = plugin((SELECTION, "from limits import LEAST\n        return similarity > LEAST * similarity.max()"))
    helper.write_text("LEAST = 0.8")
    first, times = run(method), helper.stat()
    # With the same size and time, Python itself would reuse the compiled module.
    helper.write_text("LEAST = 1.8")
    os.utime(helper, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert (first.metrics["miou"] > 0.3, run(method).metrics["miou"]) == (True, 0)
    assert run(plugin(("0.8 *", "2.0 *"))).metrics["miou"] == 0


def test_settings_are_typed_and_a_file_that_one_names_is_part_of_the_key(plugin, tmp_path):
    settings = "from bench.config import Config\n\n\nclass Settings(Config):\n    weights: str = ''\n\n\n@dataclass\n"
    method = plugin(
        ("@dataclass\nclass Model", f"{settings}class Model"),
        ("    config: object\n", "    config: object\n    presets = {'default': Settings(), 'paper': Settings()}\n"),
        ("return Model(sums /", "return Model(np.load(self.config.weights) * sums /"),
    )
    scores = []
    for weight in (1, 0):
        np.save(tmp_path / "weights.npy", np.float32(weight))
        scores.append(run(method, {"method.weights": "weights.npy"}).metrics["miou"])
    assert (scores[0] > 0.3, scores[1]) == (True, 0)
    with pytest.raises(bench.InputError, match=r"Did you mean 'method\.weights'"):
        run(method, {"method.wieghts": "x"})


def test_an_entry_point_runs_and_a_broken_one_harms_nothing_else(plugin, tmp_path, monkeypatch):
    plugin(name="mine_good.py")
    (tmp_path / "mine_broken.py").write_text("import a_package_that_is_not_there")
    install(tmp_path, monkeypatch, good="mine_good:Average", broken="mine_broken:Method", lift="mine_broken:Method")
    listed = json.loads(CliRunner().invoke(app, ["list", "--json"]).stdout)["methods"]
    assert (listed["broken"], "Plug-in" in listed["lift"]) == ("Plug-in: mine_broken:Method", False)
    assert run("good").metrics["miou"] > 0.3
    plugin(("0.8 *", "2.0 *"), name="mine_good.py")
    assert run("good").metrics["miou"] == 0
    with pytest.raises(bench.InputError, match=r"a_package_that_is_not_there.*mine_broken\.py, line 1"):
        run("broken")
    with pytest.raises(bench.InputError, match="Did you mean 'good'"):
        run("goood")


@pytest.mark.parametrize(
    ("edit", "location", "message"),
    [
        (("import numpy as np", "import numpy as"), "{}:Average", "SyntaxError.*line 5"),
        (("import numpy as np", "raise SystemExit(3)"), "{}:Average", "SystemExit"),
        (("def load", "def read"), "{}:Average", "lacks load"),
        (("", ""), "{}:Averag", "no attribute 'Averag'"),
        (("", ""), "{}", "names no class"),
        (("", ""), "absent.py:Average", "does not exist"),
    ],
)
def test_a_bad_plugin_is_bad_input(plugin, tmp_path, edit, location, message):
    with pytest.raises(bench.InputError, match=message):
        run(location.format(plugin(edit).removesuffix(":Average")))
    assert not (tmp_path / "runs").exists()


def test_an_unsupported_pairing_is_refused_before_any_work(plugin, tmp_path):
    with pytest.raises(bench.InputError, match="Use one of: lerf-3d,"):
        run(plugin(), protocol="click")
    with pytest.raises(bench.InputError, match="no part scale"):
        run(plugin(), scale="part")
    assert not (tmp_path / "runs").exists()


def test_opening_a_record_never_runs_the_code_that_it_names(plugin, tmp_path):
    method, witness = plugin(), tmp_path / "ran"
    folder = shutil.copytree(run(method).folder, tmp_path / "copy")
    (tmp_path / "other.py").write_text(f"open({str(witness)!r}, 'w')")
    record = json.loads((folder / "record.json").read_text())
    (folder / "record.json").write_text(json.dumps(record | {"method": f"{tmp_path}/other.py:Average"}))
    with pytest.raises(bench.InputError, match="plug-in"):
        bench.SavedScene(folder, "scene0")
    assert not witness.exists()
    scene = bench.SavedScene(folder, "scene0", method=method)
    assert scene.select("mug").any()
    with pytest.raises(bench.InputError, match="cannot select by a click"):
        scene.click("frame_00002", 5, 5)


@pytest.mark.parametrize(
    ("edit", "failed", "reason"),
    [
        ((SELECTION, "return (similarity > 0.5).astype(int)"), "lerf-3d at the whole scale", "must be booleans"),
        ((SELECTION, "return similarity[1:] > 0.5"), "lerf-3d at the whole scale", "of shape"),
        (("Model(sums /", "Model(np.random.default_rng().random() * sums /"), "the same seed", "embeddings"),
        (("Model(**arrays)", "Model(arrays['embeddings'][::-1])"), "a model answers the same", "lerf-3d whole"),
    ],
)
def test_conform_finds_each_kind_of_fault(plugin, edit, failed, reason):
    check = next(check for check in conform(plugin(edit), {"geometry.steps": 20}, "cpu") if not check.passed)
    assert check.name.startswith(failed)
    assert reason in check.detail


def test_the_conform_command_exits_with_1_on_a_fault(plugin):
    def invoke(*edits):
        return CliRunner().invoke(app, ["conform", plugin(*edits), "--set", "geometry.steps=20"])

    good, bad = invoke(), invoke((SELECTION, "return None"))
    assert (good.exit_code, good.stdout.count("ok  "), "FAILED" in good.stdout) == (0, 5, False)
    assert (bad.exit_code, "not NoneType" in bad.stdout) == (1, True)


def test_listing_imports_neither_torch_nor_a_plugin():
    program = "import bench, sys; assert 'external' in bench.available()['methods']; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
