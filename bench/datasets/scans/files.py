"""The lists, tables and folders that come with scans."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from natsort import natsorted

from bench.errors import InputError, abridged

# Pillow reports a broken chunk of a PNG as a SyntaxError.
PARSE_ERRORS = (OSError, EOFError, ValueError, LookupError, TypeError, OverflowError, SyntaxError, csv.Error)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever goes wrong in parsing `path`, which should hold `kind`, as bad input."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} is missing. It should hold {kind}: copy it from the dataset.") from None
    except (*PARSE_ERRORS, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        fix = "Save it as UTF-8" if isinstance(error, UnicodeError) else "Copy it from the dataset again"
        raise InputError(f"Cannot read {path} as {kind}: {cause}. {fix}.") from None


def entries(folder: Path) -> list[Path]:
    """A folder's files and folders in natural order, without hidden ones; none if there is no such folder."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return natsorted((path for path in paths if not path.name.startswith(".")), key=lambda path: path.name)


def first_existing(*paths: Path) -> Path | None:
    return next((path for path in paths if path.exists()), None)


def read_list(path: Path, kind: str) -> list[str]:
    """One name a line. A repeat is refused, since it would count a scene twice or shift class indices."""
    with reading(path, kind):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    names = [line.strip() for line in lines if line.strip()]
    if not names:
        raise InputError(f"{path} is empty. It should hold {kind}, one a line.")
    if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"{path} lists {abridged(repeated)} more than once. Remove the repeats.")
    return names


def read_columns(path: Path, kind: str, columns: Sequence[str], delimiter: str) -> list[list[str]]:
    """The named columns of each row that is not blank, as plain text."""
    with reading(path, kind):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, strict=True)]
    header, *body = [row for row in rows if any(row)] or [[]]
    header = [name.lower() for name in header]
    if missing := [name for name in columns if name not in header]:
        raise InputError(
            f"{path} has no column {abridged(missing)}. Its first line must name the columns, "
            f"separated by {delimiter!r}, as in the dataset's own copy."
        )
    # Editors trim the empty cells at the end of a line.
    return [[(row + [""] * len(header))[header.index(name)] for name in columns] for row in body]
