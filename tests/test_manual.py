"""The commands that the manual shows, run in each page's order on small generated data."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import typer

import bench
from bench.cli.main import app, main
from bench.datasets.scannet.classes import NYU40_CLASSES
from bench.datasets.scannet.dataset import ScanNet
from bench.datasets.synthetic.dataset import Synthetic, SyntheticConfig
from bench.runs.catalog import DATASETS
from bench.runs.listing import settings_of
from tests.methods.gcept.test_gcept import PTV3
from tests.protocols.scans import GOLDEN, SCANNET
from tests.runs.captures import PriorsFromTruth, write_capture
from tests.runs.outside import EXAMPLES, TINY
from tests.test_docs import PAGES, ROOT

SMALL = TINY | {f"method.{key}": ",".join(map(str, sizes)) for key, sizes in PTV3.items()}
SMALL |= {"method.training.epochs": 1, "method.training.max_points": 500, "method.geometry.steps": 4}
SMALL |= {"method.global_stage.steps": 20, "method.local_stage.steps": 10}
TESTED_ELSEWHERE = {
    "^select": "runs/test_select.py runs them from the page",
    "^view": "reports/test_viewer_browser.py",
    "^data get": "runs/test_data_get.py, against a local server",
    "^check": "runs/test_check.py",
    "--slurm": "runs/spread, on a private cluster",
    "conda run": "runs/test_external.py, against a mock of Pointcept",
    "priors=langsplat": "priors/test_models.py, on files written from their description",
}


def commands_of(page):
    """The words after `bench`, up to any redirection."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    lines = re.findall(r"(?:^| )bench ((?:[^\n'>\\]|'[^']*'|\\\n)*)", blocks, re.MULTILINE)
    return [shlex.split(line.replace("\\\n", ""), comments=True) for line in lines]


def commands_to_run(page):
    return [words for words in commands_of(page) if not re.search("|".join(TESTED_ELSEWHERE), " ".join(words))]


def each_page_with(commands):
    return pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: str(page.relative_to(ROOT)))


@each_page_with(commands_of)
def test_the_commands_parse(page):
    for words in commands_of(page):
        command = typer.main.get_command(app)
        while words and words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], words[1:]
        assert command.name, f"bench has no command {words[0]}"
        command.make_context(command.name, words)


class ToyScans(ScanNet):
    """The generated toys, with ScanNet's classes."""

    hides_labels = False

    def __init__(self, root, config):
        split = "train" if config.split == "train" else "val"
        self.toys = toys = Synthetic(SyntheticConfig(size="tiny", scan=True, split=split, train_scenes=2))
        self.scene_names, self.capture, self.normals = toys.scene_names, toys.capture, toys.normals

    def point_truth(self, scene):
        truth = self.toys.point_truth(scene)
        classes = np.unique(truth.classes, return_inverse=True)[1]
        return replace(truth, classes=classes, class_names=tuple(NYU40_CLASSES.values()), stuff=(0,))


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """What the manual supposes a reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(EXAMPLES, folder / "methods")
    write_capture(folder / "datasets" / "lerf_ovs", "teatime")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
        patch.setattr("bench.runs.open_vocabulary.Sources", PriorsFromTruth)
        runs = [bench.run("lift", "lerf_ovs", settings={"geometry.steps": 300}, seed=seed) for seed in range(2)]
        splat = Path("output/teatime/point_cloud/iteration_30000/point_cloud.ply")
        splat.parent.mkdir(parents=True)
        shutil.copy(runs[0].folder / "scenes" / "teatime" / "gaussians.ply", splat)
        yield {"RUN_A": str(runs[0].folder), "RUN_B": str(runs[1].folder)}


def made_small(words, placeholders):
    """With our data for the reader's, and fewer steps. A study that needs a dataset is only planned."""
    name, options = words[0], dict(pairwise(words))
    dataset = options.get("--dataset", "scannet" if "--data" in options else "synthetic")
    ours = {"--data": SCANNET if dataset == "scannet" else "datasets/lerf_ovs", "--jobs": 1}
    ours["--scene"] = "scene0" if dataset == "scannet" else "teatime"
    ours["--predictions"] = GOLDEN / "scannet" / ("instance" if "scannet-instance" in words else "semantic")
    words = [str(ours.get(before, placeholders.get(word, word))) for before, word in pairwise(["", *words])]
    if name == "ablate" and dataset != "synthetic":
        return [*words, "--dry-run"]
    if name not in ("run", "ablate", "export"):
        return words
    known = settings_of(options.get("--method", "gcept" if name == "export" else "treegs"), dataset)
    small = {key: value for key, value in SMALL.items() if key in known and key != "priors"}
    return [name, *(f"--set={key}={value}" for key, value in small.items()), *words[1:]]


@pytest.mark.slow
@each_page_with(commands_to_run)
def test_the_commands_run(page, readers_folder, monkeypatch):
    for words in commands_to_run(page):
        with monkeypatch.context() as patch:
            if words[0] != "score":
                patch.setitem(DATASETS, "scannet", replace(DATASETS["scannet"], factory=f"{__name__}:ToyScans"))
            patch.setattr(sys, "argv", ["bench", *made_small(words, readers_folder)])
            with pytest.raises(SystemExit) as exit_info:
                main()
        assert not exit_info.value.code, words
