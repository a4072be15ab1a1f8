"""The parts of a method's work that it asks to have remembered, and what they would have cost."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from bench.store.cache import Arrays, Cache, Entry
from bench.store.cost import Cost, total

_PARTS = "remembered.json"


@dataclass(frozen=True)
class Memory:
    """A result's cost counts each part at what it took to make, whoever made it, and not at the time to fetch it."""

    cache: Cache
    identity: object
    """All that every part may depend on, besides its own inputs."""
    _open: list[list[Cost]] = field(default_factory=list)
    """For each computation under way, outermost first: its parts' costs, less the time that it spent on them."""

    def entry(self, stage: str, inputs: object, compute: Callable[[], Arrays]) -> tuple[Entry, Arrays]:
        def with_parts() -> Arrays:
            self._open.append([])
            try:
                arrays = compute()
            finally:
                parts = self._open.pop()
            return {**arrays, _PARTS: np.array(json.dumps([asdict(part) for part in parts]))}

        entry = self.cache.entry(stage, inputs, with_parts)
        arrays = entry.load()
        parts = [Cost(**part) for part in json.loads(str(arrays.pop(_PARTS, "[]")))]
        return replace(entry, cost=replace(total([entry.cost, *parts]), cached=entry.cost.cached)), arrays

    def remember(self, name: str, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
        start = time.perf_counter()
        entry, arrays = self.entry("parts", (self.identity, name, inputs), compute)
        self._open[-1].append(replace(entry.cost, seconds=entry.cost.seconds - (time.perf_counter() - start)))
        return arrays
