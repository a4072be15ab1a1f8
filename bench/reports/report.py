"""Everything that a folder of records shows: tables, plots, the papers' claims, and one page with all of it."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from bench.errors import InputError
from bench.reports.claims import INTRODUCTION, claim_grids
from bench.reports.files import pictures_of, stem_of, texts_of, write_files
from bench.reports.markdown import escaped, markdown
from bench.reports.measured import grids_of
from bench.reports.notes import where
from bench.reports.overview import boards_of, worst_queries
from bench.reports.plots import encoded
from bench.reports.quoted import quoted_grid
from bench.runs.record import Record
from bench.store.files import user_path
from bench.studies.archive import load_records
from bench.studies.figures import figure, keys_of
from bench.studies.identity import was_idle
from bench.studies.library import Library
from bench.studies.published import published_tables
from bench.studies.results import Results
from bench.studies.study import load_study, shipped_studies

_PAGE = "report.html"


def report(out: Path | str = "runs", to: Path | str | None = None, studies: Sequence[Path | str] = ()) -> Path:
    """Write it all into `to`, by default `out`, and return the page. `studies` are added to those that we ship."""
    if not (records := load_records(out)):
        raise InputError(f"{out} holds no record. Run something first, or name the folder with --out.")
    tables, folder = reported(records, studies), user_path(to or out)
    pictures = {stem_of(results): pictures_of(results) for results in tables}
    images = {f"tables/{name}": content for own in pictures.values() for name, content in own.items()}
    write_files(folder, text_files(tables) | images | {_PAGE: _page(records, tables, pictures).encode()})
    return folder / _PAGE


def reported(records: Sequence[Record], studies: Sequence[Path | str] = ()) -> list[Results]:
    """Each study on each set of scenes where it has something to show."""
    library = Library(records)
    found = [one for study in map(load_study, (*studies, *shipped_studies())) for one in library.discover(study)[0]]
    sound = [one for one in found if not one.study.is_timed or was_idle(one.records)]
    return [one for one in sound if not one.is_lone_row and _has_figures(one)]


def _has_figures(results: Results) -> bool:
    figures = (figure(results, row, key) for key in keys_of(results) for row in results.study.rows)
    return any(found.values or found.failed for found in figures)


def text_files(tables: Sequence[Results]) -> dict[str, bytes]:
    """By their paths. Unlike plots, they do not depend on the versions of any package."""
    index = [f"- [{escaped(f'{one.study.title}: {where(one)}')}](tables/{stem_of(one)}.md)" for one in tables]
    pages = {
        "tables.md": ["# Tables\n", "Each is also there as LaTeX and CSV, with its plot.\n", "\n".join(index) + "\n"],
        "claims.md": ["# The papers' claims\n", f"{INTRODUCTION}\n", *map(markdown, claim_grids(tables))],
        "published.md": ["# Published figures\n", *map(markdown, filter(None, map(quoted_grid, published_tables())))],
    }
    own = {f"tables/{name}": content for results in tables for name, content in texts_of(results).items()}
    return own | {name: "\n".join(parts).encode() for name, parts in pages.items()}


def _page(records: Sequence[Record], tables: Sequence[Results], pictures: Mapping[str, Mapping[str, bytes]]) -> str:
    templates = Environment(
        loader=PackageLoader("bench.reports", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["embedded"] = _embedded
    boards = boards_of(records)
    return templates.get_template(_PAGE).render(
        records=records,
        introduction=INTRODUCTION,
        claims=claim_grids(tables),
        studies=[
            (stem, grids_of(results), [image for name, image in pictures[stem].items() if not name.endswith(".pdf")])
            for results, stem in zip(tables, map(stem_of, tables), strict=True)
        ],
        boards=[(board.grid(), (plot := board.plot()) and encoded(plot, "png")["png"]) for board in boards],
        misses=worst_queries(boards),
        failures=[record for record in records if record.failed],
        quoted=map(quoted_grid, published_tables()),
    )


def _embedded(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
