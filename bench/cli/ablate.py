"""`bench ablate`."""

from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Changes, Data, Device, Jobs, Out, Preset, Scenes, Slurm, parse_changes, parse_slurm
from bench.cli.table import Format, print_grids, show


def ablate_command(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="A study that `bench table` lists, or FILE.toml.")
    ],
    dataset: Annotated[str | None, typer.Option(help="A dataset's layout.  [default: the study's]")] = None,
    data: Data = None,
    scenes: Scenes = None,
    preset: Preset = "default",
    changes: Changes = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Seeds 0 to N-1.  [default: the study's]")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Only this row or column; may be repeated.")] = None,
    jobs: Jobs = None,
    slurm: Slurm = None,
    device: Device = "auto",
    pictures: Annotated[bool, typer.Option(help="Draw the runs of seed 0.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and what is cached, and stop.")] = False,
    form: Format = None,
    out: Out = Path("runs"),
) -> None:
    """Run what studies lack, then print and save their tables."""
    from bench.reports.files import pictures_of, stem_of, texts_of, write_files
    from bench.reports.plan import plan_grid
    from bench.reports.tables import Tables

    ablation = bench.Ablation(
        names,
        dataset,
        data=data,
        scenes=scenes or (),
        preset=preset,
        settings=parse_changes(changes),
        seeds=seeds,
        only=only or (),
        out=out,
    )
    if dry_run:
        print_grids([plan_grid(ablation.schedule, ablation.first_missing_stages(device))])
        return
    print_grids([plan_grid(ablation.schedule)], stderr=True)
    results = ablation.run(device=device, jobs=jobs, slurm=parse_slurm(slurm), pictures=pictures, progress=True)
    show(Tables(results), form)
    for one in results:
        write_files(ablation.out / "tables", texts_of(one) | pictures_of(one))
        typer.echo(f"Saved in {ablation.out / 'tables' / stem_of(one)}*", err=True)
    raise typer.Exit(1 if ablation.has_failures else 0)
