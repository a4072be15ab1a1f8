"""A study as data: a base run, named changes to it for rows and for columns, and seeds."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from natsort import natsorted
from pydantic import Field, ValidationError, field_validator, model_validator

from bench.config import PRESETS, Config, Scale
from bench.errors import InputError, look_up
from bench.runs.catalog import DATASETS
from bench.runs.trust import code_named, require_trust
from bench.store.files import user_path
from bench.studies.measures import MEASURES

_SHIPPED = Path(__file__).with_name("shipped")

SCENES_SHOWN = 2
"""In a study's pictures."""

Place = tuple[str, str]
"""The names of a row and of a column."""
Picture = Literal["features", "clusters", "queries", "points", "instances", "splits", "sampling"]


class Change(Config):
    method: str | None = None
    protocol: str | None = None
    scale: Scale | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    """As after --set."""
    on: dict[str, Change] = Field(default_factory=dict)
    """Further changes that hold only for the dataset or preset of this name."""

    @field_validator("set")
    @classmethod
    def _under_dotted_keys(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return dict(_leaves(settings))

    @field_validator("on")
    @classmethod
    def _names_a_dataset_or_preset(cls, on: dict[str, Change]) -> dict[str, Change]:
        for name in on:
            look_up("dataset or preset", name, dict.fromkeys([*DATASETS, *PRESETS]))
        return on

    def layers(self, *names: str) -> Iterator[Change]:
        """This change, then those that hold for any of `names`."""
        yield self
        for name in names:
            if name in self.on:
                yield from self.on[name].layers(*names)

    def code(self) -> Iterator[str]:
        yield from code_named(self.method, self.set)
        for change in self.on.values():
            yield from change.code()


class Row(Change):
    skip: tuple[str, ...] = ()
    """Columns that do not apply to this row."""
    either: tuple[str, ...] = ()
    """In place of a run: the query success of these rows together."""


class Column(Change):
    metrics: tuple[str, ...] = ()
    """In place of the study's."""
    queries: Scale | None = None
    """Count only the queries that the labels give this kind."""
    x: float | None = None
    """Its place on the axis of a curve."""


class Study(Change):
    name: str
    title: str
    summary: str = ""
    dataset: str = "synthetic"
    """Where it runs unless another is given."""
    seeds: int = Field(3, gt=0, le=1000)
    metrics: tuple[str, ...] = ()
    """Unless given, the usual ones of each column's protocol."""
    rows: dict[str, Row] = Field(min_length=1)
    columns: dict[str, Column] = Field(default_factory=lambda: {"": Column()}, min_length=1)
    reference: str | None = None
    """The row from which the others' differences are taken."""
    by: Literal["scene", "class"] | None = None
    """Give each of these a figure, beside the overall one."""
    transposed: bool = False
    axis: str = ""
    """What the columns' `x` is. With it the plot is a curve for each row."""
    quotes: str | None = None
    """The published table to show beside it, if the scenes and protocol are the paper's."""
    pictures: tuple[Picture, ...] = ()

    @model_validator(mode="after")
    def _names_what_exists(self) -> Self:
        look_up("dataset", self.dataset, DATASETS)
        for name in (self.reference, *(name for row in self.rows.values() for name in row.either)):
            if name is not None:
                look_up("row", name, {name: row for name, row in self.rows.items() if not row.either})
        for name in (name for row in self.rows.values() for name in row.skip):
            look_up("column", name, self.columns)
        for name in self.named_metrics:
            look_up("metric", name, MEASURES)
        if set(self.columns) != {column for _, column in self.places}:
            raise ValueError("every column needs a row that runs in it")
        if self.axis and any(column.x is None for column in self.columns.values()):
            raise ValueError("with an axis, every column needs an x")
        return self

    @property
    def named_metrics(self) -> list[str]:
        return [*self.metrics, *(name for column in self.columns.values() for name in column.metrics)]

    @property
    def is_timed(self) -> bool:
        return any(MEASURES[name].is_timed for name in self.named_metrics)

    @property
    def places(self) -> list[Place]:
        """Of the cells that are runs."""
        rows = {name: row for name, row in self.rows.items() if not row.either}
        return [(name, column) for name, row in rows.items() for column in self.columns if column not in row.skip]


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in natsorted(_SHIPPED.glob("*.toml"), key=lambda path: path.stem)}


def load_study(name: str | Path) -> Study:
    """`name` is a shipped study's, or the path of a .toml file."""
    path = user_path(name) if Path(name).suffix.lower() == ".toml" else look_up("study", str(name), shipped_studies())
    study = read_toml(path, Study, "a study", {"name": path.stem, "title": path.stem})
    changes = (study, *study.rows.values(), *study.columns.values())
    require_trust(path, (named for change in changes for named in change.code()))
    return study


def read_toml[Schema: Config](
    path: Path, schema: type[Schema], kind: str, defaults: Mapping[str, Any] | None = None
) -> Schema:
    try:
        return schema.model_validate({**(defaults or {}), **tomllib.loads(path.read_text(encoding="utf-8-sig"))})
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        where, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{path} is not {kind}. Correct {where or 'it'}: {cause}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8 ({error}). Correct it.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted dotted key as nested tables."""
    for key, value in tree.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
