"""`bench conform`."""

import json
from dataclasses import asdict
from textwrap import indent
from typing import Annotated

import typer

from bench.cli.common import Changes, Device, Json, parse_changes


def conform_command(
    method: Annotated[str, typer.Argument(help="A name from `bench list`, or path/to/file.py:Class.")],
    changes: Changes = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Check that a method keeps the contract, on a tiny synthetic scene."""
    from bench.runs.conform import conform

    checks = conform(method, parse_changes(changes), device)
    passed = all(check.passed for check in checks)
    if as_json:
        print(json.dumps({"method": method, "passed": passed, "checks": [asdict(check) for check in checks]}))
    else:
        for check in checks:
            if check.passed:
                print(f"ok      {check.name}" + f": {check.detail}" * bool(check.detail))
            else:
                print(f"FAILED  {check.name}\n{indent(check.detail, ' ' * 8)}")
    raise typer.Exit(0 if passed else 1)
