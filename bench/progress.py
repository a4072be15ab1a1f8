"""Progress on stderr: bars on a terminal, an occasional line in a log, and silence unless asked for."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


_display: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def showing_progress(enabled: bool = True) -> Iterator[None]:
    """Show what `track` and `note` report inside this block."""
    from rich import progress
    from rich.console import Console

    if not enabled or _display.get():
        yield
        return
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def note(message: str) -> None:
    if display := _display.get():
        display.console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track[T](items: Collection[T], description: str) -> Iterator[T]:
    """Iterate over `items` behind a progress bar."""
    display = _display.get()
    if display is None:
        yield from items
        return
    task = display.add_task(description, total=len(items))
    last_line = time.monotonic()
    try:
        for done, item in enumerate(items, 1):
            yield item
            display.advance(task)
            if display.disable and time.monotonic() - last_line > 30:
                note(f"  {description}: {done}/{len(items)}")
                last_line = time.monotonic()
    finally:
        display.remove_task(task)
