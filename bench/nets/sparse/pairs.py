"""Which input row feeds which output row, through which tap of the kernel."""

from collections.abc import Iterator
from dataclasses import dataclass

from jaxtyping import Int
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pairs:
    """The whole geometry of a convolution: out[target] += in[source] @ weight[tap], for each pair."""

    sources: Int[Tensor, "pairs"]
    targets: Int[Tensor, "pairs"]
    bounds: Int[Tensor, "taps regions+1"]
    """Each tap's run of pairs, cut into regions of space whose rows fit in a cache. It stays on the CPU."""
    inputs: int
    outputs: int

    def reversed(self) -> Pairs:
        return Pairs(self.targets, self.sources, self.bounds, self.outputs, self.inputs)

    def by_tap(self) -> Iterator[tuple[Tensor, Tensor]]:
        for start, stop in self.bounds[:, [0, -1]].tolist():
            yield self.sources[start:stop], self.targets[start:stop]
