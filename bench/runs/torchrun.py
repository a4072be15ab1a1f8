"""One run under torchrun. Rank 0 carries it out as ever, and the others help to fit scans and to train."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
import torch.distributed as dist

from bench.errors import InputError
from bench.methods.gcept.method import Segmentation
from bench.methods.gcept.training import assist, call_off, division_of
from bench.nets.training.ranks import Ranks
from bench.progress import showing_progress
from bench.runs.devices import choose_device
from bench.runs.plan import chosen_scenes, task_kind
from bench.runs.record import Record
from bench.runs.request import Request
from bench.runs.run import carry_out
from bench.runs.runner import Need, Runner, make_runner
from bench.store.cache import Cache

_DEVICE, _END = "device", "end"
"""Topics."""


def run_as_rank(request: Request, device: str, out: Path, has_executor: bool) -> Record:
    """Only rank 0 returns. The others exit, having written to nothing but the cache."""
    store, rank, count = next(dist.rendezvous("env://"))
    # The store outlives the ranks when torchrun restarts them.
    ranks = Ranks(dist.PrefixStore(f"bench/{os.environ['TORCHELASTIC_RESTART_COUNT']}", store), rank, count)
    if rank:
        _follow(request, ranks)
        sys.exit()
    # If this raises, torchrun ends the others before they can repeat the message.
    if has_executor:
        raise InputError("--jobs and --slurm start processes of their own. Leave them out, or run without torchrun.")
    with showing_progress():
        return _lead(request, device, out, ranks)


def _lead(request: Request, device: str, out: Path, ranks: Ranks) -> Record:
    plan = request.plan()
    if not isinstance(plan.method, Segmentation) or plan.method.checkpoint:
        raise InputError(
            f"torchrun shares the training of gcept, ptv3 or spunet, and this run of '{request.method}' has none. "
            "Run it without torchrun, and spread its scenes with --jobs."
        )
    division_of(plan.method.config, task_kind(plan.protocol), ranks)  # Refuses before any scan is fitted.
    chosen_scenes(plan.dataset, request.scenes)
    kind, cache = _own_device(device).type, Cache()
    ranks.tell(_DEVICE, kind)
    plan = replace(plan, method=replace(plan.method, ranks=ranks))
    record = carry_out(plan, request.scenes, kind, out, cache, request.pictures)
    call_off(ranks)
    ranks.tell(_END, None)
    return record


def _follow(request: Request, ranks: Ranks) -> None:
    device, plan = _own_device(ranks.hear(_DEVICE)), request.plan()
    runner = make_runner(plan, chosen_scenes(plan.dataset, request.scenes), Cache(), device, device.type)
    _fit_share(runner, ranks, is_for_training=True)
    assist(plan.method.config, ranks, device)
    _fit_share(runner, ranks, is_for_training=False)
    ranks.hear(_END)  # The torchrun of a node whose ranks have all ended waits only minutes for the other nodes.


def _fit_share(runner: Runner, ranks: Ranks, is_for_training: bool) -> None:
    """Rank 0 goes through every scan in order, and so fits those that it finds neither cached nor locked."""
    needs: list[Need] = []
    with suppress(InputError):  # It meets any fault of the input too, and reports it once.
        needs = [need for need in runner.needs() if need.is_for_training == is_for_training]
    for need in needs[ranks.rank :: ranks.count]:
        with suppress(Exception):  # And a scan that fails must fail alone, in its record.
            runner.prepare(need)


def _own_device(name: str) -> torch.device:
    device, needed = choose_device(name), int(os.environ["LOCAL_WORLD_SIZE"])
    if device.type == "cuda":
        if needed > (found := torch.cuda.device_count()):
            raise InputError(f"{needed} processes need a GPU each, and there are {found}. Lower --nproc-per-node.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return device
