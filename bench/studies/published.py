"""The papers' figures, as printed, and when a run may stand beside them."""

from functools import cache
from pathlib import Path

from bench.config import Config
from bench.runs.record import Record
from bench.studies.study import read_toml

_PAPERS = Path(__file__).with_name("papers")


class Benchmark(Config):
    dataset: str
    protocols: tuple[str, ...]
    """The one that gave the figures, then any that score the whole split alike."""
    scenes: int
    """How many the official split has."""
    only: str | None = None
    """The one scene that was scored, if not all."""
    pairs: int | None = None
    """Of a frame and a query."""

    def fits(self, record: Record) -> bool:
        pairs = sum("query" in row for details in record.details.values() for row in details.rows)
        has_scenes = list(record.scenes) == [self.only] if self.only else len(record.scenes) == self.scenes
        is_official = record.official_scenes == self.scenes and has_scenes and self.pairs in (None, pairs)
        has_oracle_priors = record.config.get("priors") == "oracle"
        return (
            is_official
            and record.dataset == self.dataset
            and record.protocol in self.protocols
            and not has_oracle_priors
        )


class QuotedColumn(Config):
    on: str
    """The benchmark."""
    name: str = ""
    """That of the study's column."""
    part: str = ""
    """A scene or class, for a figure that is not the overall one."""
    metric: str


class QuotedTable(Config):
    number: str
    title: str
    notes: tuple[str, ...] = ()
    columns: tuple[QuotedColumn, ...]
    rows: dict[str, str]
    """Each row's figures, between bars. A dash stands for none."""
    variants: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """The rows that were scored by another rule, and that rule."""

    def figures(self, row: str) -> dict[QuotedColumn, str]:
        return dict(zip(self.columns, (text.strip() for text in self.rows[row].split("|")), strict=True))


class Paper(Config):
    name: str
    citation: str
    benchmarks: dict[str, Benchmark]
    tables: dict[str, QuotedTable]


@cache
def published_tables() -> dict[str, tuple[Paper, QuotedTable]]:
    papers = [read_toml(path, Paper, "a paper's figures") for path in sorted(_PAPERS.glob("*.toml"), reverse=True)]
    return {name: (paper, table) for paper in papers for name, table in paper.tables.items()}
