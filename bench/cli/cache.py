"""`bench cache` and `bench cache prune`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

import bench
from bench.cli.common import Json

if TYPE_CHECKING:
    from bench.store.upkeep import Contents

cache_app = typer.Typer(rich_markup_mode=None)


@cache_app.callback(invoke_without_command=True)
def usage_command(context: typer.Context, as_json: Json = False) -> None:
    """Show what the stage cache holds, or prune it."""
    if context.invoked_subcommand:
        context.obj = as_json
        return
    usage = bench.cache_usage()
    heading = f"{usage.folder} holds {decimal(usage.size)}; its disk has {decimal(usage.free)} free."
    print(usage.model_dump_json() if as_json else "\n".join([heading, *_rows(usage)]))


@cache_app.command("prune")
def prune_command(
    context: typer.Context,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Remove what has not been used for so long, such as 30d.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Remove the least recently used, down to a size such as 20GB.")
    ] = None,
    stages: Annotated[
        list[str] | None,
        typer.Option(
            "--stage", metavar="NAME", help="Only this stage, and without a limit all of it; may be repeated."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every entry.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Remove debris, and the entries that the options ask for. It spares what a running run uses."""
    pruned = bench.prune_cache(
        older_than=older_than, max_size=max_size, stages=stages or (), everything=everything, dry_run=dry_run
    )
    verb = "Would remove" if dry_run else "Removed"
    lines = [
        f"{verb} {decimal(pruned.size)} from {pruned.folder}, leaving {decimal(pruned.remaining)}.",
        *_rows(pruned),
    ]
    if pruned.in_use:
        lines.append(f"Entries spared because a run is using them: {pruned.in_use:,}.")
    if not (older_than or max_size or stages or everything):
        lines.append("To remove entries too, add --older-than, --max-size, --stage or --all.")
    print(pruned.model_dump_json() if as_json or context.obj else "\n".join(lines))
    if pruned.errors:
        print(f"error: {pruned.errors[0]} Failures in all: {len(pruned.errors):,}.", file=sys.stderr)
        raise typer.Exit(1)


def _rows(contents: Contents) -> Iterator[str]:
    shares = {name: share for name, share in (contents.stages | {"(debris)": contents.debris}).items() if share.entries}
    if shares:
        yield f"  {'stage':12}{'entries':>9}{'size':>12}  last used"
    for name, share in shares.items():
        assert share.last_used
        yield f"  {name:12}{share.entries:9,}{decimal(share.size):>12}  {share.last_used.astimezone():%Y-%m-%d %H:%M}"
