"""The training loop."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.errors import InputError
from bench.nets.training.config import TrainingConfig
from bench.nets.training.optimiser import build_optimiser, schedule
from bench.nets.training.state import TrainingState, save
from bench.progress import note, track
from bench.store.layout import CHECKPOINT, LOGS

_SECONDS_BETWEEN_CHECKPOINTS = 120
_ABSURD_LOSS = 1e4
"""Guessing costs less than 10."""


class DivergedError(InputError):
    pass


@contextmanager
def seeded(device: torch.device, *seed: int) -> Iterator[None]:
    """Torch's random numbers in this block follow from `seed`, and those after it are not disturbed."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        yield


def train[Shard](
    network: torch.nn.Module,
    loss_of: Callable[[Shard], Tensor],
    shards_at: Callable[[int], Sequence[Shard]],
    steps: int,
    config: TrainingConfig,
    seed: int,
    workspace: Path,
    identity: str,
    writes: bool = True,
) -> None:
    """Carries on from the checkpoint in `workspace`, which must have this `identity`, and leaves the last one there.

    Of several processes that train together, only one `writes` checkpoints and logs.
    """
    from torch.utils.tensorboard import SummaryWriter

    device, path = next(network.parameters()).device, workspace / CHECKPOINT
    is_mixed = _mixes_precision(config, device)
    optimiser, scaler = build_optimiser(network, config), torch.amp.GradScaler(device.type, enabled=is_mixed)
    state = TrainingState(network, optimiser, scaler, identity)
    if start := state.restore(path):
        note(f"Carrying on after step {start} of {steps}")
    saved_step, saved_at = start, time.monotonic()

    def diverged(step: int, symptom: str) -> DivergedError:
        kept = f"The checkpoint of step {saved_step} is kept in {path}. " if path.exists() else ""
        return DivergedError(f"Training diverged at step {step} of {steps}: {symptom}. {kept}Lower training.rate.")

    network.train()
    to_do = range(start, steps)
    writer = SummaryWriter(workspace / LOGS, purge_step=start) if writes else nullcontext()
    with writer as log, closing(_ahead(shards_at, to_do, device)) as batches:
        for step, shards in zip(track(to_do, "Training"), batches, strict=True):
            # Weights are known to be good only once they have given a loss, so they are written after that.
            is_due = writes and time.monotonic() - saved_at >= _SECONDS_BETWEEN_CHECKPOINTS
            snapshot = state.snapshot(step) if is_due and _is_finite(network) else None
            optimiser.zero_grad()
            loss = 0.0
            with seeded(device, seed, step):
                for shard in shards:
                    with torch.autocast(device.type, torch.float16, enabled=is_mixed):
                        part = loss_of(shard) / len(shards)
                    scaler.scale(part).backward()
                    loss += part.item()
            schedule(optimiser, step, steps, config.warm_up)
            if log:
                log.add_scalar("loss", loss, step)
                log.add_scalar("rate", optimiser.param_groups[0]["lr"], step)
            if not loss < _ABSURD_LOSS:
                raise diverged(step, f"the loss is {loss:.3g}")
            if snapshot:
                save(path, snapshot)
                saved_step, saved_at = step, time.monotonic()
            if config.max_gradient:
                scaler.unscale_(optimiser)
                torch.nn.utils.clip_grad_norm_(network.parameters(), config.max_gradient, foreach=True)
            scaler.step(optimiser)
            scaler.update()
    if not _is_finite(network):
        raise diverged(steps, "some weights are not finite")
    if writes:
        save(path, state.snapshot(steps))


def _mixes_precision(config: TrainingConfig, device: torch.device) -> bool:
    return config.mixed_precision and device.type == "cuda"


def _is_finite(network: torch.nn.Module) -> bool:
    return all(tensor.isfinite().all() for tensor in network.state_dict().values())


def _ahead[Shard](make: Callable[[int], Shard], steps: range, device: torch.device) -> Generator[Shard]:
    """A GPU would wait for its batches, so threads make them in advance. A CPU has no cores to spare."""
    if device.type == "cpu":
        yield from map(make, steps)
        return
    threads = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(make, step) for step in steps[:threads])
        for step in steps[threads:]:
            pending.append(pool.submit(make, step))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
