"""The papers' claims, and what the records say of each."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.config import Config
from bench.studies.figures import Key
from bench.studies.results import Results
from bench.studies.statistics import Difference, contrast
from bench.studies.study import read_toml


class Finding(NamedTuple):
    key: Key
    lower: str
    difference: Difference


class Claim(Config):
    source: str
    study: str
    higher: str
    """The row that should score more, in each column's first metric."""
    lower: tuple[str, ...]
    columns: tuple[str, ...] = ()
    """All, unless given."""
    lower_in: str | None = None
    """The column in which the lower row is read, if not the same."""
    more_than_in: str | None = None
    """The claim is that the lead is greater than in this column."""

    def findings(self, results: Results) -> Iterator[Finding]:
        for column in self.columns or results.study.columns:
            key, queries = Key(column, results.metrics(column)[0]), results.study.columns[column].queries
            for lower in self.lower:
                places = [(1, self.higher, column), (-1, lower, self.lower_in or column)]
                if self.more_than_in:
                    places += [(-1, self.higher, self.more_than_in), (1, lower, self.more_than_in)]
                terms = [(sign, results.scored((row, where))) for sign, row, where in places]
                if found := contrast(terms, key.metric, queries):
                    yield Finding(key, lower, found)


class _Claims(Config):
    claims: dict[str, dict[str, Claim]]


def load_claims() -> dict[str, dict[str, Claim]]:
    """By paper, and then by their words."""
    return read_toml(Path(__file__).with_name("claims.toml"), _Claims, "a list of claims").claims
