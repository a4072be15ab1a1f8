"""The package as users get it: from a wheel or a git URL, in a new environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TINY = ["--set", "data.size=tiny", "--set", "priors=oracle", "--set", "geometry.steps=300"]
BESIDE_DATASETS = "import bench, datasets; print(bench.__file__, len(bench.query_dataset('runs')), sep='\\n')"

pytestmark = pytest.mark.slow


def call(*arguments, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["BENCH_CACHE"] = str(cwd / "cache")
    done = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The two sources share an environment, since its dependencies take gigabytes."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", "venv", cwd=folder)
    yield folder / "venv" / "bin"
    shutil.rmtree(folder)


def from_a_wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    return next(folder.glob("splatbench-*.whl"))


def from_git(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, from_git])
def test_an_installed_copy_runs_the_main_job(programs, source, tmp_path):
    bench, pip = programs / "bench", programs / "pip"
    call(pip, "uninstall", "--yes", "splatbench", cwd=tmp_path)
    call(pip, "install", "--no-compile", source(tmp_path), "datasets", cwd=tmp_path)

    run = call(bench, "run", "--method", "treegs", "--dataset", "synthetic", *TINY, "--json", cwd=tmp_path)
    record = json.loads(run.stdout)
    assert record["metrics"]["miou"] > 0.4
    assert "TreeGaussian" in call(bench, "table", "treegs-table-1", "--published", cwd=tmp_path).stdout

    location, queries = call(programs / "python", "-c", BESIDE_DATASETS, cwd=tmp_path).stdout.splitlines()
    assert Path(location).is_relative_to(programs.parent)
    assert int(queries) == len(record["details"]["scene0"]["rows"])
    assert 'pip install "viser' in call(bench, "view", record["folder"], cwd=tmp_path, status=2).stderr
