"""This process is rank 0. The others run this file as a script."""

import subprocess
import sys
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bench.errors import InputError
from bench.methods.gcept import method, training
from bench.methods.gcept.config import PTV3_BASELINE_PRESETS, SPUNET_BASELINE_PRESETS
from bench.methods.gcept.network import build_network
from bench.methods.trained import LabelledScan, Scan, Task
from bench.nets.training import loop
from bench.nets.training.config import TRAINING_PRESETS
from bench.nets.training.distributed import Division
from bench.nets.training.features import Features
from bench.nets.training.ranks import Ranks
from bench.scene.points import PointCloud

CPU = torch.device("cpu")
SHAPES = {"encoder_channels": (16, 16), "encoder_depths": (2, 1), "decoder_channels": (16,), "decoder_depths": (2,)}
ATTENTION = {"encoder_heads": (1, 1), "decoder_heads": (1,), "patch_size": 16, "drop_path": 0.5}
SHORT = {"cell": 0.1, "training.epochs": 2, "training.rate": 0.02, "training.max_gradient": 0}
PTV3 = PTV3_BASELINE_PRESETS["default"].changed(SHORT | {f"ptv3.{k}": v for k, v in (SHAPES | ATTENTION).items()})
SPUNET = SPUNET_BASELINE_PRESETS["default"].changed(
    SHORT | {f"spunet.{k}": v for k, v in (SHAPES | {"decoder_channels": (16, 16), "decoder_depths": (1, 1)}).items()}
)
CASES = {
    "ptv3": (PTV3, "semantic"),
    "spunet": (SPUNET, "semantic"),
    "pointgroup": (PTV3.changed({"training.batch": 3}), "instance"),
    "whole shards": (PTV3.changed({"training.batch": 5, "training.shards": 4}), "semantic"),
    "divided shards": (
        PTV3.changed({"training.batch": 9, "training.shards": 3, "training.augmentation.mix": 0.6}),
        "semantic",
    ),
    "shards of one coarse cell": (SPUNET.changed({"cell": 0.3, "training.shards": 2}), "semantic"),
    "teams": (PTV3.changed({"training.batch": 4, "training.shards": 2}), "instance"),
}
TWO_RANKS = [case for case in CASES if case != "teams"]


def scan(index):
    """They differ in size, extent and share of labels, so that a mean over ranks is not a mean over points."""
    rng, count = np.random.default_rng(index), 60 + 90 * index
    positions = rng.random((count, 3)) * (0.5 + 0.4 * index, 0.6, 0.3)
    classes = np.where(rng.random(count) < 0.15 * index, -1, rng.integers(2 + index % 2, size=count))
    points = PointCloud(positions, rng.integers(256, size=(count, 3), dtype=np.uint8))
    return LabelledScan(str(index), Scan(points, rng.normal(size=(count, 3))), classes, rng.integers(3, size=count))


def sharpen(patch):
    """Double precision, lest rounding tip a ReLU, and a large epsilon, without which Adam hides a gradient's scale."""
    features = Features.of
    patch.setattr(Features, "of", lambda self, cloud: features(self, cloud).astype(float))
    for module in (method, training):
        patch.setattr(module, "build_network", lambda *arguments: build_network(*arguments).double())
    patch.setattr(torch.optim, "AdamW", partial(torch.optim.AdamW, eps=0.1))


def train(case, folder, ranks=None):
    config, kind = CASES[case]
    scans, task = [partial(scan, index) for index in range(5)], Task(kind, ("floor", "chair", "table"), (0,))
    trained = method.Segmentation(config, ranks).train(scans, task, 0, CPU, folder)
    logs = EventAccumulator(str(folder / loop.LOGS)).Reload()
    return trained, [event.value for event in logs.Scalars("loss")]


def ranks_for(case, file, rank, count):
    return Ranks(dist.PrefixStore(case, dist.FileStore(str(file))), rank, count)


@contextmanager
def others(file, count, cases):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        patch.setenv("OMP_NUM_THREADS", "1")
        # A rank that has died fails the test soon.
        patch.setattr(dist, "init_process_group", partial(dist.init_process_group, timeout=timedelta(minutes=2)))
        sharpen(patch)
        commands = ([sys.executable, __file__, file, str(rank), str(count), *cases] for rank in range(1, count))
        processes = [subprocess.Popen(command) for command in commands]
        try:
            yield partial(ranks_for, file=file, rank=0, count=count)
        finally:
            for process in processes:
                process.kill()
                process.wait()


def assert_trains_as_one(case, folder, ranks):
    (alone, losses), (together, shared_losses) = train(case, folder / "a"), train(case, folder / "b", ranks)
    assert len(losses) > 1
    assert shared_losses == pytest.approx(losses, abs=1e-6)
    torch.testing.assert_close(together.network.state_dict(), alone.network.state_dict(), rtol=0, atol=1e-6)
    assert together.facts == alone.facts | {"processes": ranks.count}
    assert len(list((folder / "b" / loop.LOGS).iterdir())) == 1


def test_two_ranks_train_as_one_process_does(tmp_path):
    with others(tmp_path / "store", 2, TWO_RANKS) as ranks:
        for case in TWO_RANKS:
            assert_trains_as_one(case, tmp_path / case, ranks(case))


@pytest.mark.slow
def test_two_teams_of_two_ranks_train_as_one_process_does(tmp_path):
    with others(tmp_path / "store", 4, ["teams"]) as ranks:
        assert_trains_as_one("teams", tmp_path, ranks("teams"))


def test_the_presets_divide_among_these_ranks():
    default, paper = TRAINING_PRESETS["default"], TRAINING_PRESETS["paper"]
    assert Division.of(default, 2, can_mix=True) == (1, 1, 2)
    assert [Division.of(paper, ranks, can_mix=True) for ranks in (2, 4, 8)] == [(2, 2, 1), (1, 4, 1), (1, 4, 2)]
    assert Division.of(paper, 3, can_mix=False) == (4, 1, 3)
    with pytest.raises(InputError, match=r"method.training.batch=2.* among 3 processes. Start 1 or 2,"):
        Division.of(default, 3, can_mix=True)
    with pytest.raises(InputError, match=r"Mix3D.* Start 1 or 2 or 4 or 8,"):
        Division.of(paper, 3, can_mix=True)


if __name__ == "__main__":
    file, rank, count, *cases = sys.argv[1:]
    sharpen(pytest.MonkeyPatch())
    for case in cases:
        training.assist(CASES[case][0], ranks_for(case, file, int(rank), int(count)), CPU)
