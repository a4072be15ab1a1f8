"""Which input row feeds which output row, through which tap of the kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from jaxtyping import Int
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pairs:
    """The whole geometry of a convolution: out[target] += in[source] @ weight[tap], for each pair."""

    sources: Int[Tensor, "pairs"]
    targets: Int[Tensor, "pairs"]
    starts: Int[Tensor, "taps+1"]
    """Where each tap's pairs begin. It stays on the CPU."""
    inputs: int
    outputs: int

    def reversed(self) -> "Pairs":
        return Pairs(self.targets, self.sources, self.starts, self.outputs, self.inputs)

    def by_tap(self) -> Iterator[tuple[Tensor, Tensor]]:
        for start, stop in pairwise(self.starts.tolist()):
            yield self.sources[start:stop], self.targets[start:stop]
