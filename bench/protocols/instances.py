"""Instance segmentation of points, by the average precision of the official benchmarks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.datasets.dataset import HasPointTruth, PointTruth
from bench.datasets.scannet.dataset import ScanNet, ScanNet200
from bench.datasets.scannetpp.dataset import ScanNetPP
from bench.errors import InputError
from bench.methods.answers import checked_instances
from bench.methods.method import ProposesInstances
from bench.metrics.instances import ClassMatches, PredictedInstance, instance_scores, match_instances
from bench.pictures.points import save_labelled_points
from bench.protocols.files.folder import Predictions
from bench.protocols.files.instances import read_instances, write_instances
from bench.protocols.protocol import Score
from bench.protocols.scans import PerClass, PointProtocol, class_means, class_rows, group_means
from bench.protocols.semantic import require_masked_vertices

if TYPE_CHECKING:
    from bench.protocols.subject import Subject

Instances = Iterable[PredictedInstance]
"""In submission order. Those that come from files can be gone through only once."""


@dataclass(frozen=True)
class InstanceAP(PointProtocol[Instances]):
    """Matches are pooled over the split; then the mean over the classes that have a true instance."""

    first_instance: int = 0

    def check(self, scene: str, truth: PointTruth) -> None:
        if truth.instances is None:
            raise InputError(
                f"'{self.name}' needs true instances, and {scene} has only classes. "
                "Add its aggregation and segs files with the label table, or Pointcept's instance.npy."
            )

    def asked(self, truth: PointTruth) -> Sequence[int]:
        return truth.things

    def predict(self, subject: Subject, truth: PointTruth) -> Instances:
        proposals = subject.model.propose_instances([subject.query(text) for text in self.texts(truth)], subject.scale)
        things = truth.things
        found = checked_instances(proposals, subject.size, len(things))
        return [instance._replace(label=things[instance.label]) for instance in found]

    def score(self, truth: PointTruth, prediction: Instances) -> Score:
        assert truth.instances is not None
        things, counts = truth.things, {"unscored_instances": 0, "empty_scenes": 1}

        def counted() -> Iterator[PredictedInstance]:
            for instance in prediction:
                counts["unscored_instances"] += instance.label not in things
                counts["empty_scenes"] = 0
                yield instance

        matches = match_instances(
            truth.classes, truth.instances, counted(), things, masked=truth.masked, first_instance=self.first_instance
        )
        tally = self.legend(truth) | {"things": things, "matches": matches}
        return Score(class_means(_per_class([matches], things)), counts=counts, tally=tally)

    def overall(self, scenes: Sequence[Score]) -> Score:
        first = scenes[0].tally
        values = _per_class([scene.tally["matches"] for scene in scenes], first["things"])
        return Score(class_means(values), group_means(values, first["groups"]), class_rows(values, first["names"]))

    def write(self, folder: Path, scene: str, truth: PointTruth, prediction: Instances) -> None:
        write_instances(folder, scene, truth, prediction)

    def read(self, predictions: Predictions, scene: str, truth: PointTruth) -> Instances:
        return read_instances(predictions, scene, truth)

    def draw(self, folder: Path, subject: Subject, truth: PointTruth, prediction: Instances) -> None:
        owners = np.full(len(truth.classes), -1)
        for number, instance in enumerate(sorted(prediction, key=lambda instance: instance.score)):
            owners[instance.points] = number
        true = np.where(np.isin(truth.classes, truth.things), -1 if truth.instances is None else truth.instances, -1)
        labels = {"truth": true, "prediction": owners}
        save_labelled_points(folder / "instances.jpg", subject.positions(), labels, list(subject.views.values()))


@dataclass(frozen=True)
class ScanNetPPInstanceAP(InstanceAP):
    first_instance: int = 1
    """The official truth files lose each scan's first object."""

    def check(self, scene: str, truth: PointTruth) -> None:
        require_masked_vertices(self.name, scene, truth)
        super().check(scene, truth)


def _per_class(scenes: Iterable[list[ClassMatches]], things: Sequence[int]) -> PerClass:
    scores = instance_scores(scenes, max(things) + 1)
    return {key: column[list(things)] for key, column in scores.per_class().items()}


INSTANCES = (
    InstanceAP(
        name="scannet-instance",
        version=1,
        summary="ScanNet's mAP, AP50 and AP25 over its 18 classes of objects",
        needs=ProposesInstances,
        offered_by=ScanNet,
    ),
    InstanceAP(
        name="scannet200-instance",
        version=1,
        summary="The same rule over ScanNet200's 198, with its head, common and tail classes",
        needs=ProposesInstances,
        offered_by=ScanNet200,
    ),
    InstanceAP(
        name="pointcept-instance",
        version=1,
        summary="ScanNet's rule on any dataset with instances, as Pointcept applies it",
        needs=ProposesInstances,
        offered_by=HasPointTruth,
    ),
    ScanNetPPInstanceAP(
        name="scannetpp-instance",
        version=1,
        summary="ScanNet++'s mAP, AP50 and AP25; masked vertices are left out",
        needs=ProposesInstances,
        offered_by=ScanNetPP,
    ),
)
