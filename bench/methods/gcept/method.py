"""GCept (a backbone over fitted Gaussians), and the same code over points."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from bench.methods.gcept.config import BaselineConfig, SegmentationConfig
from bench.methods.gcept.inputs import geometry_of
from bench.methods.gcept.model import InstanceModel, SemanticModel
from bench.methods.gcept.network import TrainedNetwork, build_network, flops_on
from bench.methods.gcept.preparation import prepared, read_cloud
from bench.methods.gcept.training import Training
from bench.methods.trained import LabelledScans, Task, TaskKind
from bench.nets.backbones import Segmenter
from bench.nets.checkpoints import load_pointcept
from bench.nets.training.limits import chosen_scans
from bench.nets.training.ranks import Ranks
from bench.splat.config import ScanFitConfig
from bench.store.cache import Arrays
from bench.store.digest import digest
from bench.store.files import user_path
from bench.store.layout import PREPARED


@dataclass(frozen=True)
class Segmentation:
    """`gcept`, `ptv3` or `spunet`, by the type of its config."""

    config: SegmentationConfig
    ranks: Ranks | None = None
    """The processes that train with this one."""

    version = 1

    @property
    def geometry(self) -> ScanFitConfig | None:
        return geometry_of(self.config)

    @property
    def checkpoint(self) -> Path | None:
        config = self.config
        return user_path(config.checkpoint) if isinstance(config, BaselineConfig) and config.checkpoint else None

    @property
    def training_key(self) -> str:
        return digest(self.version, self.config.model_dump(mode="json", exclude={"evaluation", "pointgroup"}))

    def model_type(self, kind: TaskKind) -> type:
        return SemanticModel if kind == "semantic" else InstanceModel

    def scans_used(self, count: int) -> Sequence[int]:
        training = self.config.training
        return [] if self.checkpoint else chosen_scans(count, training.scene_share, training.subset_seed)

    def train(
        self, scans: LabelledScans, task: Task, seed: int, device: torch.device, workspace: Path
    ) -> TrainedNetwork:
        config = self.config
        network = build_network(config, task, seed).to(device)
        if self.checkpoint:
            assert isinstance(config, BaselineConfig)
            load_pointcept(self.checkpoint, network, config.checkpoint_version)
            # Pointcept's model_best.pth is the best on the val split, and the file cannot show that it is not.
            return TrainedNetwork(network, config, task, {"checkpoint": "imported, perhaps chosen on the scored split"})

        with prepared(scans, self.scans_used(len(scans)), config, task, workspace / PREPARED) as data:
            identity = digest(self.training_key, task, data.fingerprint, seed, device.type)
            training = Training(task=task, seed=seed, clouds=list(data.files), workspace=workspace, identity=identity)
            training.run(network, config, self.ranks)
            cost = (
                {"flops": flops_on(network, config, read_cloud(data.files[0]))}
                if isinstance(network, Segmenter)
                else {}
            )
        history: dict[str, float | str] = {
            "checkpoint": "last",
            "scans": len(data.files),
            "steps": training.batches(config).steps,
            "cells_with_a_choice": data.cells_with_a_choice,
        }
        history |= {"processes": self.ranks.count} if self.ranks else {}
        return TrainedNetwork(network, config, task, history | cost)

    def load_trained(self, arrays: Arrays, task: Task, device: torch.device) -> TrainedNetwork:
        return TrainedNetwork.from_arrays(arrays, self.config, task, device)

    def load(self, arrays: Arrays, task: Task) -> SemanticModel | InstanceModel:
        return self.model_type(task.kind)(task.class_names, **arrays)
