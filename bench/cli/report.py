"""`bench report` and `bench pack`."""

from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Out


def report_command(
    out: Out = Path("runs"),
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write.  [default: --out]")] = None,
    studies: Annotated[
        list[Path] | None, typer.Option("--study", metavar="FILE.toml", help="Add your own study.")
    ] = None,
) -> None:
    """Write one HTML page of all the records, and each study's tables and plots."""
    print(f"Saved in {bench.report(out, to, studies or ())}")


def pack_command(
    file: Annotated[Path, typer.Argument(metavar="FILE.jsonl.xz", help="A new file.")], out: Out = Path("runs")
) -> None:
    """Pack the records into one small file, which `table` and `report` read as they do runs."""
    records = bench.load_records(out)
    bench.pack_records(records, file)
    print(f"Saved {len(records)} records in {file}")
