"""`bench table`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bench
from bench.cli.common import Changes, Out, parse_changes

if TYPE_CHECKING:
    from bench.reports.grid import Grid
    from bench.reports.tables import Quoted, Tables


class Form(StrEnum):
    MARKDOWN = "md"
    LATEX = "tex"
    CSV = "csv"


Format = Annotated[Form | None, typer.Option("--format", help="[default: for the terminal]")]


def table_command(
    name: Annotated[
        str | None, typer.Argument(help="A study, or FILE.toml. Without it, the studies are listed.")
    ] = None,
    form: Format = None,
    out: Out = Path("runs"),
    dataset: Annotated[str | None, typer.Option(help="Only the tables of this dataset.")] = None,
    scenes: Annotated[list[str] | None, typer.Option("--scene", help="Only those of just these scenes.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="default|paper", help="Only those of this preset.")] = None,
    changes: Changes = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only seeds 0 to N-1.")] = None,
    quoted: Annotated[bool, typer.Option("--published", help="Print the paper's own figures instead.")] = False,
) -> None:
    """Print a study's tables from the records, running nothing."""
    if name is None:
        _list_studies()
    elif quoted:
        show(bench.published(name), form)
    else:
        settings = parse_changes(changes)
        found = bench.tables(
            name, out, dataset=dataset, scenes=scenes or (), preset=preset, settings=settings, seeds=seeds
        )
        show(found, form)
        if not found.results[0].records:
            typer.echo(
                f"{out} has no record of this study. Run `bench ablate`, or name the folder with --out.", err=True
            )
        for hint in found.hints:
            typer.echo(f"Also on record, with: {hint}", err=True)


def show(found: Tables | Quoted, form: Form | None) -> None:
    if form:
        sys.stdout.buffer.write(found.text(form).encode())
    else:
        print_grids(found.grids)


def print_grids(grids: list[Grid], stderr: bool = False) -> None:
    from rich.console import Console

    from bench.reports.console import for_terminal

    is_terminal = Console(stderr=stderr).is_terminal
    # A file or a pipe has no edge at which to fold figures.
    console = Console(stderr=stderr, width=None if is_terminal else 160)
    for grid in grids:
        console.print(for_terminal(grid, console.width))


def _list_studies() -> None:
    from bench.studies.published import published_tables
    from bench.studies.study import load_study, shipped_studies

    width = max(map(len, shipped_studies()))
    for study in map(load_study, shipped_studies()):
        paper, table = published_tables().get(study.quotes or "", (None, None))
        print(
            f"{study.name:{width}}  {study.title}"
            + (f" ({paper.name}, Table {table.number})" if paper and table else "")
        )
