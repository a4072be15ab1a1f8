"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bench.errors import InputError

if TYPE_CHECKING:
    from bench.runs.record import Record

Dataset = Annotated[str, typer.Option(help="A dataset's layout; see `bench list`.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="Its folder.  [default: datasets/DATASET]")]
Scenes = Annotated[list[str] | None, typer.Option("--scene", help="Only this scene; may be repeated.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; see `bench list --settings`."),
]
Preset = Annotated[str, typer.Option(metavar="default|paper", help="Settings for a laptop, or the paper's.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder of records.")]
Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", help="Processes, or Slurm jobs, to run at a time.  [default: 1; on Slurm, no limit]"),
]
Slurm = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Run as Slurm job arrays, with this option of sbatch; may be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout, and nothing else.")]


def parse_changes(changes: list[str] | None) -> dict[str, str]:
    parts = [change.partition("=") for change in changes or []]
    for key, sign, _ in parts:
        if not sign:
            raise InputError(f"--set {key} has no value. Write it as --set {key}=VALUE.")
    return {key.strip(): value.strip() for key, _, value in parts}


def parse_slurm(options: list[str] | None) -> dict[str, str | bool] | None:
    parts = [option.partition("=") for option in options or []]
    return {key.strip(): value.strip() if sign else True for key, sign, value in parts} or None


def report(record: Record, as_json: bool) -> None:
    """Print a record, and exit with status 1 if a scene of it failed."""
    from rich.console import Console

    from bench.reports.terminal import summary

    if as_json:
        print(json.dumps(record.model_dump(mode="json") | {"folder": str(record.folder)}))
    else:
        Console().print(summary(record))
        print(f"Saved in {record.folder}")
    raise typer.Exit(1 if record.failed else 0)
