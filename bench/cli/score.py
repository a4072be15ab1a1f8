"""`bench score`."""

from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.cli.common import Data, Dataset, Json, Out, Scenes, parse_changes, report


def score_command(
    dataset: Dataset,
    predictions: Annotated[
        Path, typer.Option(metavar="DIR", help="Masks, a submission, or another program's results.")
    ],
    protocol: Annotated[str, typer.Option(help="How to score; see `bench list`.")],
    data: Data = None,
    scenes: Scenes = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a data.* or embeddings.* setting.")
    ] = None,
    name: Annotated[str, typer.Option(metavar="METHOD", help="What tables call the method.")] = "external",
    text_features: Annotated[
        Path | None, typer.Option(metavar="FILE", help="OpenGaussian's text_features.json, in place of CLIP.")
    ] = None,
    out: Out = Path("runs"),
    as_json: Json = False,
) -> None:
    """Score predictions that were made elsewhere."""
    record = bench.score(
        dataset,
        predictions=predictions,
        protocol=protocol,
        data=data,
        scenes=scenes or (),
        settings=parse_changes(changes),
        name=name,
        text_features=text_features,
        out=out,
        progress=True,
    )
    report(record, as_json)
