"""The `bench` command."""

import os
import sys

import typer

from bench.cli.ablate import ablate_command
from bench.cli.cache import cache_app
from bench.cli.check import check_command
from bench.cli.compare import compare_command
from bench.cli.conform import conform_command
from bench.cli.data import data_app
from bench.cli.doctor import doctor_command
from bench.cli.export import export_command
from bench.cli.listing import list_command
from bench.cli.report import pack_command, report_command
from bench.cli.run import run_command
from bench.cli.score import score_command
from bench.cli.select import select_command
from bench.cli.table import table_command
from bench.cli.view import view_command
from bench.errors import InputError

app = typer.Typer(
    help="A benchmark harness for 3D Gaussian segmentation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run_command)
app.command("select")(select_command)
app.command("view")(view_command)
app.command("score")(score_command)
app.command("ablate")(ablate_command)
app.command("table")(table_command)
app.command("report")(report_command)
app.command("compare")(compare_command)
app.command("pack")(pack_command)
app.command("check")(check_command)
app.command("export")(export_command)
app.command("conform")(conform_command)
app.command("list")(list_command)
app.command("doctor")(doctor_command)
app.add_typer(data_app, name="data")
app.add_typer(cache_app, name="cache")


def main() -> None:
    # By default OpenMP's threads spin while they wait, which on a shared machine slows a run tenfold.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        if "TORCHELASTIC_RUN_ID" in os.environ and sys.argv[1:2] != ["run"]:
            raise InputError("Only `bench run` works under torchrun. Run this command without it.")
        app(prog_name="bench")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # Such as a full disk, which no traceback would explain better.
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
