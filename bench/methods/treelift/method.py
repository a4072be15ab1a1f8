"""Lift, link, vote and name."""

from dataclasses import dataclass

import numpy as np

from bench.config import SCALES
from bench.methods.method import Scene
from bench.methods.treelift.config import TreeLiftConfig
from bench.methods.treelift.evidence import gather_evidence
from bench.methods.treelift.hierarchy import containment, partitions
from bench.methods.treelift.linking import link
from bench.methods.treelift.model import LiftedTree
from bench.methods.treelift.voting import vote
from bench.store.cache import Arrays


@dataclass(frozen=True)
class TreeLift:
    config: TreeLiftConfig

    version = 1
    model_type = LiftedTree
    scales = SCALES

    def fit(self, scene: Scene, seed: int) -> LiftedTree:
        config = self.config
        evidence = gather_evidence(scene, config, len(scene.embed_text("object")))
        matches, _ = link(evidence, config, np.random.default_rng(seed))
        members = vote(matches, evidence, config) > config.min_vote
        filled = np.diff(members.indptr) > 0
        matches, members = matches[filled], members[filled]
        owners = partitions(members, containment(members, evidence.peaks), matches @ np.eye(3)[evidence.levels])
        sums = matches @ evidence.embeddings
        embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)
        return LiftedTree(members.indptr, members.indices, owners, embeddings)

    def load(self, arrays: Arrays) -> LiftedTree:
        return LiftedTree(**arrays)
