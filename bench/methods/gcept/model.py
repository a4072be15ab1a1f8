"""What a trained network said of one scan's points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from bench.config import Scale
from bench.errors import InputError, abridged
from bench.methods.method import Query
from bench.methods.trained import Facts
from bench.metrics.instances import PredictedInstance
from bench.store.cache import Arrays


@dataclass(frozen=True, eq=False)
class _Answer:
    class_names: tuple[str, ...]
    cells_with_a_choice: Float[np.ndarray, ""]

    @property
    def facts(self) -> Facts:
        return {"cells_with_a_choice": float(self.cells_with_a_choice)}

    def arrays(self) -> Arrays:
        return {name: array for name, array in vars(self).items() if name != "class_names"}

    def _places_in(self, classes: Sequence[Query]) -> Int[np.ndarray, "trained"]:
        """Where each trained class is among those asked for, or -1. A prompt may space a name differently."""
        trained = {name.replace(" ", ""): index for index, name in enumerate(self.class_names)}
        if unknown := [query.text for query in classes if query.text.replace(" ", "") not in trained]:
            raise InputError(f"The network did not learn {abridged(unknown)}. Score it on the classes it trained on.")
        places = np.full(len(self.class_names), -1)
        places[[trained[query.text.replace(" ", "")] for query in classes]] = range(len(classes))
        return places


@dataclass(frozen=True, eq=False)
class SemanticModel(_Answer):
    ranked: Int[np.ndarray, "points guesses"]
    """The likeliest classes of each point, best first."""

    def label_points(self, classes: Sequence[Query], scale: Scale) -> Int[np.ndarray, "points"]:
        return self.rank_points(classes)[:, 0]

    def rank_points(self, classes: Sequence[Query]) -> Int[np.ndarray, "points guesses"]:
        """Up to three guesses, as ScanNet++ takes them. One that is not among `classes` is -1."""
        return self._places_in(classes)[self.ranked]


@dataclass(frozen=True, eq=False)
class InstanceModel(_Answer):
    of_point: Int[np.ndarray, "points"]
    """The object that each point is in, or -1."""
    labels: Int[np.ndarray, "objects"]
    scores: Float[np.ndarray, "objects"]

    def propose_instances(self, classes: Sequence[Query], scale: Scale) -> Sequence[PredictedInstance]:
        places = self._places_in(classes)[self.labels]
        return [
            PredictedInstance(np.flatnonzero(self.of_point == number), int(places[number]), float(self.scores[number]))
            for number in np.flatnonzero(places >= 0)
        ]
