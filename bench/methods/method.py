"""What a method is given, and what its model may be asked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float, Int

from bench.config import Scale
from bench.metrics.instances import PredictedInstance

if TYPE_CHECKING:
    import torch
    from scipy import sparse

    from bench.priors.source import SegmentedView, TextEncoder
    from bench.scene.gaussians import Gaussians
    from bench.scene.view import View
    from bench.store.cache import Arrays

Selection = Bool[np.ndarray, "gaussians"]


def _just_compute(name: str, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
    return compute()


@dataclass(frozen=True, eq=False)
class Scene:
    """All that a method sees. It holds no truth, no withheld view and not even the scene's name."""

    gaussians: Gaussians
    """On the CPU, with the viewing distance as the unit of length."""
    views: tuple[SegmentedView, ...]
    """In capture order."""
    embed_text: TextEncoder
    device: torch.device
    remember: Callable[[str, object, Callable[[], Arrays]], Arrays] = _just_compute
    """`remember(name, inputs, compute)` keeps a part of `fit` in a run's cache, for settings that do not change it.

    The key holds the Gaussians, the priors, the method's name and version, and the kind of device. `inputs` (plain
    data, configs and NumPy arrays) must hold all else that `compute` depends on, the seed included. A part that is
    reused draws no random numbers, so give it a generator of its own.
    """
    photos: tuple[View, ...] = ()
    """Every view that is not withheld, with priors or without, in capture order."""


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    embedding: Float[np.ndarray, "d"]


@dataclass(frozen=True, eq=False)
class Click:
    """A pixel, as the Gaussians that are blended into it."""

    gaussians: Int[np.ndarray, "met"]
    weights: Float[np.ndarray, "met"]


class Model(Protocol):
    def arrays(self) -> Arrays:
        """All that `Method.load` needs to rebuild this model."""


class Method(Protocol):
    """Built from its typed config alone."""

    version: int
    """Raised whenever `fit` or a query would give something else, which retires cached results."""
    model_type: type
    """Tells which of the queries below can be asked, before any work starts."""

    @property
    def scales(self) -> Sequence[Scale]: ...

    def fit(self, scene: Scene, seed: int) -> Model: ...

    def load(self, arrays: Arrays) -> Model: ...


@runtime_checkable
class AnswersInAdvance(Protocol):
    """A method that cannot be questioned once `fit` has returned, as a command cannot."""

    def asked(self, needs: type, texts: Sequence[str], scale: Scale) -> Method:
        """The method whose `fit` answers these. It must be a dataclass, which stands for them in the cache's key."""


@runtime_checkable
class UsesModels(Protocol):
    """A method that runs pretrained models of its own, whose revisions then enter its cache key and its records."""

    def models(self) -> Mapping[str, str]:
        """Each one's name or path, by its role."""


@runtime_checkable
class SelectsByText(Protocol):
    def select_by_text(self, query: Query, scale: Scale) -> Selection: ...


@runtime_checkable
class SelectsByClick(Protocol):
    def select_by_click(self, click: Click, scale: Scale) -> Selection: ...


@runtime_checkable
class ProposesGroups(Protocol):
    def groups(self, scale: Scale) -> sparse.sparray:
        """Every selection that a query could give, as the rows of a boolean matrix of groups by Gaussians.

        They may overlap. It lets a run tell IoU lost to grouping from IoU lost to naming.
        """


@runtime_checkable
class LabelsPoints(Protocol):
    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "gaussians"]:
        """An index into `classes` for each Gaussian, or -1."""


@runtime_checkable
class ProposesInstances(Protocol):
    def propose_instances(self, classes: Sequence[Query], scale: Scale) -> Sequence[PredictedInstance]:
        """Each is the indices of its Gaussians, an index into `classes` and a confidence. They may overlap."""


@runtime_checkable
class RanksPoints(Protocol):
    def rank_points(self, classes: Sequence[Query]) -> Int[np.ndarray, "points guesses"]:
        """As `label_points`, with further guesses after the first."""


@runtime_checkable
class EmbedsGaussians(Protocol):
    def language(self, scale: Scale) -> tuple[Int[np.ndarray, "gaussians"], Float[np.ndarray, "rows d"]]:
        """Each Gaussian's row (or -1) in a table of embeddings, from which any pixel's can be blended."""


@runtime_checkable
class Illustrates(Protocol):
    def illustrations(self) -> Mapping[str, Int[np.ndarray, "gaussians"] | Float[np.ndarray, "gaussians d"]]:
        """Clusters (-1 is none) or features to draw, by title."""
