"""`bench data check` and `bench data get`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bench
from bench.cli.common import Changes, Data, Dataset, Json, Scenes, parse_changes
from bench.errors import abridged

if TYPE_CHECKING:
    from bench.runs.data_check import DataCheck, SceneCheck

data_app = typer.Typer(help="Get a dataset, or check one.", no_args_is_help=True, rich_markup_mode=None)


@data_app.command("check")
def check_command(
    dataset: Dataset,
    data: Data = None,
    scenes: Scenes = None,
    changes: Changes = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of pictures.")] = Path("runs/checks"),
    as_json: Json = False,
) -> None:
    """Say what a dataset's folder holds and all that is wrong with it, and draw its points over its images."""
    check = bench.check_data(
        dataset, data=data, scenes=scenes or (), settings=parse_changes(changes), out=out, progress=True
    )
    print(json.dumps(check.model_dump(mode="json")) if as_json else "\n".join(_lines(check, out)))
    raise typer.Exit(0 if check.ok else 1)


@data_app.command("get")
def get_command(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="See `bench list`.")],
    data: Data = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="A mirror of the authors' zip.")] = None,
) -> None:
    """Download a dataset that is freely offered, or say how to apply for it."""
    print(bench.get_data(dataset, data=data, url=url, progress=True))


def _lines(check: DataCheck, out: Path) -> Iterator[str]:
    yield f"{check.dataset}: {_counted(len(check.scenes), 'scene')}. {check.scene_set}"
    width = max(map(len, check.scenes))
    for name, scene in check.scenes.items():
        yield f"  {name:{width}}  {'; '.join(_facts(scene)) or 'unreadable'}"
    for kind in ("warning", "problem"):
        scenes_with = defaultdict(list)  # A file that all scenes share is reported once.
        for name, scene in check.scenes.items():
            for message in scene.warnings if kind == "warning" else scene.problems:
                scenes_with[message].append(name)
        yield from (f"{kind}: {abridged(names)}: {message}" for message, names in scenes_with.items())
    if any(scene.picture for scene in check.scenes.values()):
        yield f"Pictures are in {out}"
    failed = sum(bool(scene.problems) for scene in check.scenes.values())
    yield f"Problems in {failed} of {_counted(len(check.scenes), 'scene')}." if failed else "No problems."


def _facts(scene: SceneCheck) -> Iterator[str]:
    if scene.views:
        sizes = abridged((f"{width}x{height}" for width, height in scene.image_sizes), 2)
        yield f"{_counted(scene.views, 'view')} of {sizes}, {abridged(scene.distortion) or 'no'} distortion"
    if scene.dropped_poses:
        yield f"{_counted(scene.dropped_poses, 'pose')} dropped"
    if scene.points is not None:
        agreement = "" if scene.agreement is None else f", agreement {scene.agreement:.2f}"
        yield _counted(scene.points, "point") + agreement
    if scene.labelled_frames is not None:
        yield f"labelled frames {scene.labelled_frames}, queries {scene.queries}, pairs {scene.pairs}"
    if scene.labelled_vertices is not None:
        yield f"labelled vertices {scene.labelled_vertices:,}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
