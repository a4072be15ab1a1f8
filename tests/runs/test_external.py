import json
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest

import bench
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from tests.runs.outside import EXAMPLES, TINY, python

PRELUDE = """
import json, pathlib, shutil, subprocess, sys, time
folder = pathlib.Path(sys.argv[-1])
request = json.loads((folder / "request.json").read_text())
print("begun", flush=True)
def save(name, array):
    import numpy as np
    np.save(folder / "output" / f"{name}.npy", eval(array))
"""
NOTHING = "save('selections', 'np.zeros((len(request[\"texts\"]), request[\"size\"]), bool)')"
ON_POINTS = {"data.size": "tiny", "data.train_scenes": 2, "method.input": "points"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def script(tmp_path):
    def write(body):
        (tmp_path / "my method.py").write_text(PRELUDE + body)
        return python("my method.py")

    return write


def run(command, settings=TINY, changes=(), **options):
    settings = settings | {"method.command": command} | dict(changes)
    return bench.run("external", "synthetic", settings=settings, **{"pictures": False} | options)


@pytest.mark.parametrize("protocol", ["lerf-3d", "lerf-2d", "pointcept"])
def test_the_example_on_gaussians_answers_each_task(protocol):
    record = run(python(EXAMPLES / "project.py"), protocol=protocol)
    assert record.metrics["miou"] > 0.2  # It ignores occlusion, which costs most under lerf-2d.
    assert "Gaussians from 10 views" in (record.folder / "scene0.log").read_text()


def test_a_repeat_keeps_the_log_and_a_stored_run_opens_without_the_command(tmp_path):
    command = python(shutil.copy(EXAMPLES / "project.py", tmp_path))
    first, again = (run(command, changes={"method.name": "Mine"}) for _ in range(2))
    assert (again.method, again.stages["method"].cached) == ("Mine", True)
    assert (again.folder / "scene0.log").read_text() == (first.folder / "scene0.log").read_text()
    (tmp_path / "project.py").unlink()
    scene = bench.SavedScene(again.folder, "scene0")
    assert scene.select("mug").any()
    with pytest.raises(bench.InputError, match="was not asked"):
        scene.select("teapot")


@pytest.mark.parametrize(("protocol", "metric"), [("pointcept", "miou"), ("pointcept-instance", "ap25")])
def test_the_example_on_points_trains_once_and_answers_each_task(protocol, metric):
    record = run(python(EXAMPLES / "colours.py"), ON_POINTS, {"method.train": True}, protocol=protocol)
    assert record.metrics[metric] > 0.25
    assert (record.folder / "training.log").read_text() == "Trained on 2 scans\n"


def test_the_command_gets_no_truth_name_or_withheld_view(script, tmp_path):
    run(script(f"shutil.copytree(folder, 'given')\n{NOTHING}"), changes={"priors": "none"}, pictures=True)
    request = json.loads((tmp_path / "given/request.json").read_text())
    assert {path.name for path in tmp_path.glob("given/**/*.*")} == {"request.json", "gaussians.ply", "image.png"}
    assert (len(request["views"]), request["texts"]) == (10, sorted(request["texts"]))
    assert "scene0" not in str(request)

    fusion = {"method.input": "points-and-images", "method.max_views": 2}
    run(
        script("shutil.copytree(folder, 'scan'); save('labels', 'np.zeros(request[\"size\"], int)')"), ON_POINTS, fusion
    )
    names = sorted(path.name for path in tmp_path.glob("scan/**/*.*"))
    assert names == ["color.npy", "coord.npy", "image.png", "image.png", "normal.npy", "request.json"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{NOTHING}\nraise SystemExit(7)", "exited with status 7"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
        ("pass", "wrote no output/selections.npy"),
        ("save('selections', 'np.zeros((2, 3), bool)')", "booleans of shape"),
        (NOTHING.replace("bool", "float"), "not float64"),
        ("save('selections', 'np.array([{}])')", "not a NumPy array"),
    ],
)
def test_a_fault_gives_a_failed_record_with_its_log_and_no_score(script, body, message):
    record = bench.load_record(run(script(body)).folder)
    assert (record.metrics, record.scenes) == ({}, {})
    assert message in record.failed["scene0"]
    assert (record.folder / "scene0.log").read_text() == "begun\n"


def test_labels_off_the_list_and_failed_training_give_no_score(script):
    record = run(script("save('labels', 'np.full(request[\"size\"], 40)')"), ON_POINTS)
    assert (record.metrics, "one is 40" in record.failed["scene0"]) == ({}, True)
    record = run(script("1 / 0"), ON_POINTS, {"method.train": True})
    assert (record.metrics, list(record.failed)) == ({}, ["training"])
    assert "ZeroDivisionError" in (record.folder / "training.log").read_text()


def test_a_hung_command_is_stopped_with_its_workers():
    record = run("sh -c 'sleep 600 & echo $!; wait'", changes={"method.timeout": 1})
    assert (record.metrics, "time-out of 1 s" in record.failed["scene0"]) == ({}, True)
    worker = int((record.folder / "scene0.log").read_text())
    _, alive = psutil.wait_procs([p for p in psutil.process_iter() if p.pid == worker], timeout=1)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_no_shell_reads_the_command(script, tmp_path):
    record = run(script(f"print(sys.argv[1:-1])\n{NOTHING}") + " $HOME ; touch made --at={folder}/x {folder}")
    assert "['$HOME', ';', 'touch', 'made', '--at=/" in (record.folder / "scene0.log").read_text()
    assert not (tmp_path / "made").exists()


def test_no_edit_is_answered_from_the_cache(script, tmp_path):
    inner = script(f"import helper\n{NOTHING}")
    (tmp_path / "extra").mkdir()
    edited = [tmp_path / name for name in ("my method.py", "helper.py", "weights.bin", "extra/a.txt", "go.sh")]
    (tmp_path / "go.sh").write_text(f'{inner} "$@"\n')

    def is_reused():
        return run("sh go.sh --weights=weights.bin", changes={"method.watch": "extra"}).stages["method"].cached

    for path in edited:
        path.touch()
    assert (is_reused(), is_reused()) == (False, True)
    for path in edited:
        path.write_text(path.read_text() + "\n# edited\n")
        assert not is_reused(), path.name


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("", {}, "needs a command"),
        ("no-such-program x", {}, "was not found"),
        ("true 'unclosed", {}, "No closing quotation"),
        ("true", {"protocol": "click"}, "cannot answer"),
        ("true", {"changes": {"method.train": True}}, "method.input=points"),
        ("true", {"changes": {"method.watch": "absent"}}, "does not exist"),
        ("true", {"changes": {"priors": "none"}, "protocol": "lerf-2d"}, "priors=none"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, command, options, message):
    with pytest.raises(bench.InputError, match=message):
        run(command, **options)
    assert not (tmp_path / "runs").exists()


def test_the_pointcept_recipe_scores_what_the_tester_predicts(tmp_path):
    checkout = Path(shutil.copytree(Path(__file__).parent / "mock_pointcept", tmp_path / "Pointcept"))
    truth = Synthetic(SyntheticConfig(size="tiny", scan=True)).point_truth("scene0").classes
    files = {
        "tester": checkout / "tools/test.py",
        "config": checkout / "config.py",
        "checkpoint": tmp_path / "best.npy",
    }
    command = python(EXAMPLES / "run_pointcept.py", *(f"--{name}={path}" for name, path in files.items()))

    np.save(files["checkpoint"], truth)
    record = run(command, ON_POINTS)
    assert record.metrics["oa"] == 1
    assert "perhaps chosen on the scored split" in record.training.facts["checkpoint"]
    np.save(files["checkpoint"], np.zeros_like(truth))
    assert run(command, ON_POINTS).metrics["oa"] == pytest.approx(np.mean(truth == 0))

    (checkout / "pointcept/tester.py").write_text("raise RuntimeError('out of memory')")
    record = run(command, ON_POINTS)
    assert (record.metrics, "out of memory" in (record.folder / "scene0.log").read_text()) == ({}, True)
