"""The network for a task, and how it answers for a scan."""

import json
from dataclasses import dataclass

import numpy as np
import torch

from bench.methods.gcept.config import BaselineConfig, SegmentationConfig
from bench.methods.gcept.inputs import channels_of, features_of, input_of
from bench.methods.gcept.model import InstanceModel, SemanticModel
from bench.methods.trained import Facts, Scan, Task
from bench.nets.backbones import Segmenter, build_backbone
from bench.nets.config import Ptv3Config
from bench.nets.flops import count_flops
from bench.nets.pointgroup import PointGroup
from bench.nets.training.cloud import Cloud
from bench.nets.training.config import EvaluationConfig
from bench.nets.training.inference import Inference
from bench.nets.training.loop import seeded
from bench.nets.training.motion import centred
from bench.nets.training.sampling import Cells
from bench.store.cache import Arrays

Network = Segmenter | PointGroup

_GUESSES = 3
_FACTS = "facts"


def build_network(config: SegmentationConfig, task: Task, seed: int) -> Network:
    """Drawn on the CPU, so that a seed means the same weights on every device."""
    shape = config.network
    if isinstance(config, BaselineConfig) and config.checkpoint_version and isinstance(shape, Ptv3Config):
        shape = shape.changed({"version": config.checkpoint_version})
    with seeded(torch.device("cpu"), seed):
        backbone, classes = build_backbone(shape, channels_of(config)), len(task.class_names)
        if task.kind == "semantic":
            return Segmenter(backbone, classes)
        return PointGroup(backbone, classes, task.stuff, config.pointgroup)


def flops_on(network: Segmenter, config: SegmentationConfig, cloud: Cloud) -> int:
    """Of one pass."""
    inference = Inference(features_of(config), config.cell, next(network.parameters()).device)
    return count_flops(network, lambda: inference.class_scores(network, cloud, EvaluationConfig(mode="one-pass")))


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    network: Network
    config: SegmentationConfig
    task: Task
    history: Facts
    """Where the weights came from."""

    @property
    def facts(self) -> Facts:
        return {
            **self.history,
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
            "evaluation": self.config.evaluation.mode if self.task.kind == "semantic" else "one-pass",
        }

    def fit(self, scan: Scan) -> SemanticModel | InstanceModel:
        config, names = self.config, self.task.class_names
        cloud, of_point = input_of(scan, config)
        choice = np.array(Cells(centred(cloud).positions, config.cell).share_with_a_choice)
        inference = Inference(features_of(config), config.cell, next(self.network.parameters()).device)
        if isinstance(self.network, PointGroup):
            objects = inference.objects(self.network, cloud)
            return InstanceModel(names, choice, objects.of_point[of_point], objects.labels, objects.scores)
        scores, rows = inference.class_scores(self.network, cloud, config.evaluation)
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, :_GUESSES].astype(np.int16)
        return SemanticModel(names, choice, ranked[rows[of_point]])

    def arrays(self) -> Arrays:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        return weights | {_FACTS: np.array(json.dumps(self.history))}

    @classmethod
    def from_arrays(
        cls, arrays: Arrays, config: SegmentationConfig, task: Task, device: torch.device
    ) -> TrainedNetwork:
        network = build_network(config, task, seed=0)
        network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items() if name != _FACTS})
        return cls(network.to(device), config, task, json.loads(arrays[_FACTS].item()))
