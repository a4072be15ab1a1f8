"""`bench check`."""

from pathlib import Path
from typing import Annotated

import typer

from bench.cli.common import Device


def check_command(
    cases: Annotated[list[str] | None, typer.Argument(metavar="[CASE]...", help="Only these cases.")] = None,
    expected: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own cases, in place of ours.")] = None,
    calibrate: Annotated[
        int | None, typer.Option(metavar="SEEDS", min=3, help="Measure the values in --expected, and rewrite it.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Run small scenes against expected values. The exit status is 1 if any is out of tolerance."""
    from bench.errors import InputError
    from bench.runs import check

    if calibrate:
        if not expected:
            raise InputError("--calibrate rewrites a file of cases. Name it with --expected FILE.")
        check.calibrate(expected, calibrate, cases or (), device)
        print(f"Measured with {calibrate} seeds, and saved in {expected}")
        return
    passed = True
    for verdict in check.check(expected or check.OURS, cases or (), device):
        passed &= verdict.passed
        found = "; ".join(verdict.errors) if verdict.found is None else f"{100 * verdict.found:.1f}"
        wanted = f"expected {100 * verdict.expected:.1f} ± {100 * verdict.tolerance:.1f}"
        print(f"{'ok    ' if verdict.passed else 'FAILED'}  {verdict.case:18} {found}, {wanted}", flush=True)
    raise typer.Exit(0 if passed else 1)
