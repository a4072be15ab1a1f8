"""`bench run`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import (
    Changes,
    Data,
    Dataset,
    Device,
    Jobs,
    Json,
    Out,
    Preset,
    Scenes,
    Slurm,
    parse_changes,
    parse_slurm,
    report,
)


def run_command(
    method: Annotated[str, typer.Option(help="See `bench list`; or a plug-in, as path/to/file.py:Class.")],
    dataset: Dataset,
    data: Data = None,
    scenes: Scenes = None,
    protocol: Annotated[str | None, typer.Option(help="How to score.  [default: the dataset's]")] = None,
    preset: Preset = "default",
    scale: Annotated[str, typer.Option(metavar="whole|part|subpart")] = "whole",
    changes: Changes = None,
    seed: Annotated[int, typer.Option(help="Drives the method; geometry and priors have their own.")] = 0,
    device: Device = "auto",
    jobs: Jobs = None,
    slurm: Slurm = None,
    out: Out = Path("runs"),
    pictures: Annotated[
        bool, typer.Option(help="Without them, runs in one --out also share their large files.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Run a method on a dataset, score it and draw it."""
    settings = parse_changes(changes)
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1":
        from bench.runs.request import Request
        from bench.runs.torchrun import run_as_rank

        request = Request(method, dataset, data, protocol, preset, scale, settings, seed, scenes or (), pictures)
        report(run_as_rank(request, device, out, has_executor=bool(jobs or slurm)), as_json)
        return
    record = bench.run(
        method,
        dataset,
        data=data,
        scenes=scenes or (),
        protocol=protocol,
        preset=preset,
        scale=scale,
        settings=settings,
        seed=seed,
        device=device,
        out=out,
        pictures=pictures,
        progress=True,
        jobs=jobs,
        slurm=parse_slurm(slurm),
    )
    report(record, as_json)
