"""`bench export`."""

from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Changes, Data, Dataset, Device, Preset, Scenes, parse_changes


def export_command(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to make SPLIT/SCAN folders.")],
    data: Data = None,
    scenes: Scenes = None,
    preset: Preset = "default",
    changes: Changes = None,
    device: Device = "auto",
) -> None:
    """Write GCept's Gaussian features and weights as Pointcept-style folders."""
    folders = bench.export_gaussians(
        dataset,
        out,
        data=data,
        scenes=scenes or (),
        preset=preset,
        settings=parse_changes(changes),
        device=device,
        progress=True,
    )
    print(*folders, sep="\n")
