"""Adam on a table of which each step touches only some rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

import torch
from jaxtyping import Float, Int
from torch import Tensor

from bench.progress import track
from bench.splat.fit import shuffled_forever

BETAS = (0.9, 0.999)
EPSILON = 1e-15


class HasMembers(Protocol):
    @property
    def members(self) -> Int[Tensor, "members"]:
        """The rows that take part, each once."""


class SparseAdam:
    """Each row counts its own steps, and stands still in the steps that leave it out."""

    def __init__(self, values: Float[Tensor, "rows d"], rate: float) -> None:
        # One row holds a value, its two moments and its step count, so a step gathers and scatters once.
        self.rate, self._size = rate, values.shape[1]
        self.state = torch.cat([values.detach(), values.new_zeros(len(values), 2 * self._size + 1)], dim=1)

    @property
    def values(self) -> Float[Tensor, "rows d"]:
        return self.state[:, : self._size]

    def step(self, members: Int[Tensor, "members"], loss: Callable[[Float[Tensor, "members d"]], Tensor]) -> None:
        """Descend the `loss` of these rows. Any other parameter in it, such as a decoder's, gains its `grad`."""
        rows = self.state.index_select(0, members)
        value, mean, square, steps = rows.split(self._size, dim=1)
        own = value.clone().requires_grad_()
        loss(own).backward()
        assert own.grad is not None
        steps += 1
        mean.lerp_(own.grad, 1 - BETAS[0])
        square.lerp_(own.grad.square(), 1 - BETAS[1])
        debias = (1 - BETAS[1] ** steps).sqrt() / (1 - BETAS[0] ** steps)
        value.addcdiv_(mean * debias, square.sqrt().add_(EPSILON), value=-self.rate)
        self.state.index_copy_(0, members, rows)


def timetable[T](lessons: Sequence[T], steps: int, generator: torch.Generator) -> Iterator[T]:
    """One lesson a step, drawn without replacement by a CPU generator; nothing if there are none."""
    order = shuffled_forever(len(lessons), generator)
    return (lessons[next(order)] for _ in track(range(steps if lessons else 0), "Learning features"))


def descend[L: HasMembers](
    start: Float[Tensor, "rows d"],
    lessons: Sequence[L],
    loss: Callable[[int, L, Float[Tensor, "members d"]], Tensor],
    steps: int,
    rate: float,
    generator: torch.Generator,
) -> Float[Tensor, "rows d"]:
    """Minimise `loss(step, lesson, the rows of its members)`. For more control, drive `SparseAdam` by a `timetable`."""
    adam = SparseAdam(start, rate)
    for step, lesson in enumerate(timetable(lessons, steps, generator)):
        adam.step(lesson.members, partial(loss, step, lesson))
    return adam.values.contiguous()
