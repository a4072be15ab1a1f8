"""Lift the masks, link them into nodes, vote for the nodes' Gaussians, and nest and name the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from bench.config import SCALES, Scale
from bench.methods.common.clustering import nearest_donors
from bench.methods.method import Scene
from bench.methods.treelift.config import TreeLiftConfig
from bench.methods.treelift.evidence import Evidence, gather_evidence
from bench.methods.treelift.hierarchy import is_part_of, parents_of, partitions
from bench.methods.treelift.linking import link
from bench.methods.treelift.model import LiftedTree
from bench.methods.treelift.naming import Names
from bench.methods.treelift.voting import smoothed, vote
from bench.store.cache import Arrays

Positions = Float[np.ndarray, "gaussians 3"]

_FOR_QUERIES = {"centring", "support", "min_score", "instances", "part_nouns"}


@dataclass(frozen=True)
class TreeLift:
    config: TreeLiftConfig

    version = 2
    model_type = LiftedTree

    @property
    def scales(self) -> Sequence[Scale]:
        return SCALES

    def fit(self, scene: Scene, seed: int) -> LiftedTree:
        def grow() -> Arrays:
            evidence = gather_evidence(scene, self.config.rays)
            return grow_tree(evidence, scene.gaussians.means.numpy(), self.config, seed).arrays()

        return self.load(scene.remember("tree", (self.config.model_dump(exclude={"naming": _FOR_QUERIES}), seed), grow))

    def load(self, arrays: Arrays) -> LiftedTree:
        return LiftedTree.from_arrays(arrays, self.config.naming)


def grow_tree(evidence: Evidence, positions: Positions, config: TreeLiftConfig, seed: int) -> LiftedTree:
    links = link(evidence, config.linking, np.random.default_rng(seed))
    votes = vote(links, evidence)
    is_found = (votes > config.min_vote).sum(axis=1) > 0
    links, votes = links[is_found], votes[is_found]

    # A drawn outline is best left to the masks, but a label is for a Gaussian's centre, which neighbours judge better.
    settled = smoothed(votes, positions, evidence.peaks, config.smoothing)
    members = (votes + settled * (evidence.peaks == 0)) > config.min_vote
    is_part, own = is_part_of(members, evidence.peaks), links.own
    support = own.sum(axis=1)
    whole_support = own @ evidence.is_whole if config.trust_levels else support
    owners = partitions(settled * (settled > config.min_vote), is_part, support, whole_support)

    names = Names.of(links, evidence, config.naming)
    speakers = _speakers(owners, names.is_named, positions)
    return LiftedTree(members, parents_of(members, is_part, owners), owners, speakers, names, config.naming)


def _speakers(
    owners: Int[np.ndarray, "scales gaussians"], is_named: Bool[np.ndarray, "nodes"], positions: Positions
) -> Int[np.ndarray, "scales gaussians"]:
    """An owner without language gives way to the one above it, and at the top to the nearest that has some."""
    speaks = np.append(is_named, False)[owners]
    speakers = np.where(speaks, owners, -1)
    speakers[0] = speakers[0, nearest_donors(positions, speaks[0])]
    for level in range(1, len(SCALES)):
        speakers[level] = np.where(speaks[level], owners[level], speakers[level - 1])
    return speakers
