import time

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bench.errors import InputError
from bench.nets.training import loop
from bench.nets.training.config import TrainingConfig
from bench.nets.training.optimiser import build_optimiser, schedule

CPU = torch.device("cpu")
STEPS = 12


@pytest.fixture(autouse=True)
def checkpoint_at_every_step(monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)


def small_network():
    with loop.seeded(CPU, 0):
        block = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.3))
        return torch.nn.ModuleDict({"block": block, "head": torch.nn.Linear(8, 3)})


def run(folder, stop=None, poison=None, identity="a"):
    network = small_network()

    def shards_at(step):
        if step == stop:
            raise KeyboardInterrupt
        if step == poison:
            network.head.weight.data *= 1e6
        return torch.randn(2, 16, 3, generator=torch.Generator().manual_seed(step)).unbind()

    def loss_of(x):
        return (network.head(network.block(x)).float() - x).square().mean()

    loop.train(network, loss_of, shards_at, STEPS, TrainingConfig(), 0, folder, identity)
    return network.state_dict()


@pytest.mark.parametrize("mixed", [False, True])
def test_resuming_is_exact_and_logs_each_step_once(tmp_path, monkeypatch, mixed):
    monkeypatch.setattr(loop, "_mixes_precision", lambda *_: mixed)
    whole = run(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "cut", stop=7)
    time.sleep(1)  # TensorBoard orders a folder's files by the second in their names.
    torch.testing.assert_close(run(tmp_path / "cut", stop=3), whole, rtol=0, atol=0)
    assert not torch.equal(whole["head.weight"], small_network().head.weight)
    logs = EventAccumulator(str(tmp_path / "cut" / loop.LOGS)).Reload()
    assert [event.step for event in logs.Scalars("loss")] == list(range(STEPS))


def test_a_diverging_loss_stops_the_run_and_keeps_good_weights(tmp_path):
    with pytest.raises(loop.DivergedError, match=r"at step 5 of 12.*checkpoint of step 4 is kept"):
        run(tmp_path, poison=5)
    assert load_file(tmp_path / loop.CHECKPOINT)["network.head.weight"].abs().max() < 1


def test_a_foreign_checkpoint_is_refused(tmp_path):
    run(tmp_path)
    with pytest.raises(InputError, match="other scans, settings or seed"):
        run(tmp_path, identity="b")


def test_a_damaged_checkpoint_is_trained_again(tmp_path):
    whole, path = run(tmp_path), tmp_path / loop.CHECKPOINT
    data = path.read_bytes()
    places = [0, data.index(b'"step":"') + 8, data.index(b'"identity":"') + 12, *range(9, len(data), len(data) // 12)]
    flipped = (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places)
    for damaged in (b"", data[:-9], *flipped):
        path.write_bytes(damaged)
        torch.testing.assert_close(run(tmp_path), whole, rtol=0, atol=0)


def test_the_schedule_is_torchs_one_cycle():
    config, steps = TrainingConfig(), 130
    ours, theirs = (build_optimiser(small_network(), config) for _ in range(2))
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        theirs, [5e-3, 5e-4], steps, pct_start=0.05, div_factor=10, final_div_factor=1000
    )
    assert [len(group["params"]) for group in ours.param_groups] == [2, 4]
    for step in range(steps):
        schedule(ours, step, steps, config.warm_up)
        for a, b in zip(ours.param_groups, theirs.param_groups, strict=True):
            assert (a["lr"], *a["betas"]) == pytest.approx((b["lr"], *b["betas"]))
        theirs.step()
        cycle.step()


@pytest.mark.parametrize("steps", [range(0), range(3, 4), range(5, 60)])
def test_batches_made_ahead_for_a_gpu_keep_their_order(steps):
    assert list(loop._ahead(str, steps, torch.device("cuda"))) == list(map(str, steps))
