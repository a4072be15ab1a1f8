"""`bench select`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Changes, Device, Json, Preset, parse_changes
from bench.runs.selecting import DEFAULT_METHOD


def select_command(
    capture: Annotated[Path, typer.Argument(help="A posed capture, a folder of photographs, or a run's folder.")],
    text: Annotated[str, typer.Argument(help='What to select, such as "red mug".')],
    export: Annotated[Path | None, typer.Option(metavar="FILE.ply", help="Write the selected Gaussians.")] = None,
    without: Annotated[bool, typer.Option("--without", help="Export the scene without them instead.")] = False,
    masks: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a PNG mask for each view.")] = None,
    preview: Annotated[Path | None, typer.Option(metavar="FILE.jpg", help="Draw the selection and the rest.")] = None,
    splat: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The capture's trained .ply or .splat, or 3DGS's output folder.")
    ] = None,
    scale: Annotated[str, typer.Option(metavar="whole|part|subpart")] = "whole",
    method: Annotated[
        str, typer.Option(help="See `bench list`; or a plug-in, as path/to/file.py:Class.")
    ] = DEFAULT_METHOD,
    preset: Preset = "default",
    changes: Changes = None,
    seed: Annotated[int, typer.Option(help="Drives the method; poses, geometry and priors have their own.")] = 0,
    device: Device = "auto",
    scene: Annotated[str | None, typer.Option(help="Which scene of a run that has several.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also keep the fit there, as a run's folder.")] = None,
    as_json: Json = False,
) -> None:
    """Select an object in your own capture by its name, and export it."""
    found = bench.select(
        capture,
        text,
        export=export,
        without=without,
        masks=masks,
        preview=preview,
        scale=scale,
        scene=scene,
        splat=splat,
        method=method,
        preset=preset,
        settings=parse_changes(changes),
        seed=seed,
        device=device,
        out=out,
        progress=True,
    ).summary()
    if as_json:
        print(json.dumps(found))
    elif found["selected"]:
        print(f'"{text}" selects {found["selected"]:,} of the {found["gaussians"]:,} Gaussians of {found["scene"]}.')
        lines = {
            "export": "The scene without them is in" if without else "They are in",
            "masks": f"Masks of {found['views']} views are in",
            "preview": "A preview is in",
            "folder": "The run is in",
        }
        for key in filter(found.get, lines):
            print(lines[key], found[key])
    if not found["selected"]:
        print(
            f'Nothing in {found["scene"]} matches "{text}", so nothing was written. Try other words.', file=sys.stderr
        )
        raise typer.Exit(1)
