"""`bench compare`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Json
from bench.cli.table import print_grids

Run = Annotated[Path, typer.Argument(help="A run's folder, or its record.")]


def compare_command(run_a: Run, run_b: Run, as_json: Json = False) -> None:
    """Say whether two runs differ, and list the queries that moved most."""
    found = bench.compare(run_a, run_b)
    if as_json:
        differences = {name: asdict(one) | {"verdict": one.verdict()} for name, one in found.differences.items()}
        print(json.dumps({"differences": differences, "moves": [move._asdict() for move in found.moves]}))
    else:
        print_grids(found.grids)
