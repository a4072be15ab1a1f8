"""What a model could have scored on a scene, had the truth made one of its choices for it."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import sparse

from bench.datasets.dataset import PointTruth
from bench.methods.answers import checked_groups
from bench.methods.method import ProposesGroups
from bench.metrics.semantic import restricted
from bench.oracles.diagnosis import Ceilings
from bench.oracles.labellings import by_gaussian, by_group, class_votes
from bench.oracles.selections import Search
from bench.protocols.frames import Frames, MaskProtocol, with_masks
from bench.protocols.protocol import Protocol
from bench.protocols.selection import ObjectSelection
from bench.protocols.semantic import PointLabelling, PointLabels, PooledClasses
from bench.protocols.subject import Subject
from bench.store.cache import Cache

VERSION = 1


def find_ceilings(protocol: Protocol, subject: Subject, truth: Any, cache: Cache, geometry: object) -> Ceilings | None:
    """`geometry` stands for the subject's Gaussians and views. None for a protocol that is not scored by IoU."""
    if isinstance(protocol, MaskProtocol):
        return _of_masks(protocol, subject, with_masks(truth), cache, geometry)
    return _of_points(protocol, subject, truth) if isinstance(protocol, PointLabelling) else None


def _of_masks(protocol: MaskProtocol, subject: Subject, truth: Frames, cache: Cache, geometry: object) -> Ceilings:
    # A protocol that scores pixels blends the full scene, and chooses among the model's scales.
    selects = isinstance(protocol, ObjectSelection)
    respects_occlusion = protocol.respects_occlusion if isinstance(protocol, ObjectSelection) else True
    search = Search(subject, list(protocol.pairs(truth)), respects_occlusion)
    inputs = (VERSION, geometry, [(frame.view, text, np.packbits(frame.masks[text])) for frame, text in search.pairs])
    votes = cache.entry("ceilings", inputs, search.votes).load()

    def best_selections() -> dict[str, np.ndarray]:
        found = search.best_selections(votes)
        return {"queries": np.array(list(found)), "ious": np.array(list(found.values()))}

    best = cache.entry("ceilings", (inputs, respects_occlusion), best_selections).load()
    ceilings: Ceilings = {"geometry": dict(zip(best["queries"].tolist(), best["ious"].tolist(), strict=True))}
    if (groups := _groups(subject, every_scale=not selects)) is not None:
        ceilings["grouping"] = search.best_groups(votes, groups)
    return ceilings


def _of_points(protocol: PointLabelling, subject: Subject, truth: PointTruth) -> Ceilings:
    asked, owners = protocol.asked(truth), subject.answer_rows(len(truth.classes))
    votes = class_votes(restricted(truth.classes, asked), owners, (len(subject.gaussians), len(asked)))
    models = {"geometry": by_gaussian(votes)}
    if (groups := _groups(subject, every_scale=False)) is not None:
        models["grouping"] = by_group(votes, groups, subject.gaussians.means.cpu().numpy())
    perfect = {"absent": PointLabels(truth.classes[:, None])} if isinstance(protocol, PooledClasses) else {}
    labels = perfect | {name: protocol.predict(replace(subject, model=model), truth) for name, model in models.items()}
    return {name: asdict(protocol.score(truth, prediction)) for name, prediction in labels.items()}


def _groups(subject: Subject, every_scale: bool) -> sparse.csr_array | None:
    if not isinstance(subject.model, ProposesGroups):
        return None
    scales = (every_scale and subject.scales) or [subject.scale]
    return sparse.vstack([checked_groups(subject.model.groups(s), len(subject.gaussians)) for s in scales], "csr")
