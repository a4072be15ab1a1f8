"""Where jobs are carried out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Ending:
    index: int
    """Of the job's argument."""
    log: Path
    """Of all that the job printed. It lasts while the executor is open."""
    result: Any = None
    fault: str | None = None
    """Why there is no result, as a sentence."""


class Executor(Protocol):
    kind: str
    """Of the jobs' device: "cpu" or "cuda"."""
    jobs: int | str
    """What a record says of how many ran at a time."""

    def opened(self, out: Path, identity: str) -> AbstractContextManager[None]:
        """No job outlasts the block. `identity` is the same when the same work is asked for again."""

    def map(self, function: Callable[[Any], Any], arguments: Sequence[Any], wave: str) -> Iterator[Ending]:
        """One job for each argument, in the order in which they end. `function` is a module's, and raises nothing."""

    def hardware(self) -> dict[str, Any]:
        """What is known of the jobs' machine before any has run."""
