"""`bench view`."""

from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Changes, Device, parse_changes
from bench.runs.selecting import DEFAULT_METHOD


def view_command(
    source: Annotated[Path, typer.Argument(metavar="CAPTURE_OR_RUN", help="A capture's folder, or a run's.")],
    port: Annotated[int, typer.Option(help="On 127.0.0.1; 0 takes any that is free.")] = 8080,
    scene: Annotated[str | None, typer.Option(help="Which scene, of a run that has several.")] = None,
    splat: Annotated[Path | None, typer.Option(metavar="FILE", help="A capture's trained Gaussians.")] = None,
    method: Annotated[str, typer.Option(help="What to fit to a capture; see `bench list`.")] = DEFAULT_METHOD,
    changes: Changes = None,
    device: Device = "auto",
) -> None:
    """Explore a scene in the browser, and select by text or by a click."""
    settings = parse_changes(changes)
    bench.view(
        source, port=port, scene=scene, splat=splat, method=method, settings=settings, device=device, progress=True
    )
