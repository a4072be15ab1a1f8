"""`bench list`."""

import json
from typing import Annotated

import typer

from bench.cli.common import Json


def list_command(
    settings: Annotated[bool, typer.Option("--settings", help="List the keys of --set instead.")] = False,
    method: Annotated[str, typer.Option(help="The method whose settings to list.")] = "treegs",
    dataset: Annotated[str, typer.Option(help="The dataset whose settings to list.")] = "synthetic",
    as_json: Json = False,
) -> None:
    """List the methods, datasets and protocols."""
    from bench.config import as_typed
    from bench.runs.listing import available, settings_of

    if as_json:
        print(json.dumps(settings_of(method, dataset) if settings else available()))
    elif settings:
        for key, setting in settings_of(method, dataset).items():
            default, paper = as_typed(setting["default"]), as_typed(setting["paper"])
            print(f"{key}={default}" + f"  (paper: {paper})" * (paper != default))
            if setting["help"]:
                print(f"    {setting['help']}")
    else:
        for kind, summaries in available().items():
            print(kind.capitalize())
            width = max(map(len, summaries))
            print(*(f"  {name:{width}}  {summary}" for name, summary in summaries.items()), sep="\n")
