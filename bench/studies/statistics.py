"""Paired differences, with intervals that count seeds, objects and scenes, and never frames, as the samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from bench.runs.record import Record
from bench.studies.measures import by_class, by_scene, of_row, overall

CONFIDENCE = 0.95

Term = tuple[int, Mapping[int, Record]]
"""A sign, and a record for each seed."""
Variance = tuple[float, int]
"""That of the mean, and its degrees of freedom."""
Objects = dict[tuple[str, str], tuple[float, int]]
"""For each scene and query or class: its mean figure, and the number of frames in that."""


@dataclass(frozen=True)
class Difference:
    mean: float
    here: float | None
    """Half the interval's width for other objects and seeds in these scenes. None if nothing was repeated."""
    beyond: float | None
    """The same for other scenes like these. None with one scene."""
    seeds: int
    is_identical: bool
    """Whether no seed, scene or object differs at all."""

    @property
    def sign(self) -> int:
        """0 if the data cannot tell."""
        return int(np.sign(self.mean)) if self.here is not None and abs(self.mean) > self.here else 0

    @property
    def is_general(self) -> bool:
        return self.beyond is not None and abs(self.mean) > self.beyond

    def verdict(self, higher: str = "higher", lower: str = "lower") -> str:
        if self.is_identical:
            return "identical scores"
        if not self.sign:
            return "the data cannot tell them apart"
        scope = "" if self.is_general else " on these scenes"
        return (higher if self.sign > 0 else lower) + scope + ", with one seed" * (self.seeds == 1)


def contrast(terms: Sequence[Term], metric: str, queries: str | None = None) -> Difference | None:
    """The signed sum of the terms, over the seeds that all have. None if they were not asked the same questions."""
    seeds = sorted(set.intersection(*(set(records) for _, records in terms)))
    signed = [(sign / len(seeds), records[seed]) for seed in seeds for sign, records in terms]
    totals = [overall(record, metric, queries) for _, record in signed]
    if not seeds or None in totals or not all(same_questions(signed[0][1], record) for _, record in signed):
        return None
    of_seeds = np.array(totals).reshape(len(seeds), -1) @ [sign for sign, _ in terms]
    of_scenes = _summed([(weight, by_scene(record, metric, queries)) for weight, record in signed])
    found = [objects(record, metric, queries) for _, record in signed]
    means = [
        (weight, {key: mean for key, (mean, _) in own.items()}) for (weight, _), own in zip(signed, found, strict=True)
    ]
    of_objects = {key: (value, found[0][key][1]) for key, value in _summed(means).items()}

    seed_part, scene_part = _of_mean(of_seeds), _of_mean(np.array(list(of_scenes.values())))
    here = _half_width([seed_part, _within_scenes(of_objects)])
    # Other scenes bring other objects, so a chance agreement among few scenes must not narrow the interval.
    beyond = max(here or 0, _half_width([seed_part, scene_part]) or 0) if scene_part[1] else None
    everything = [*of_seeds, *of_scenes.values(), *(value for value, _ in of_objects.values())]
    return Difference(float(of_seeds.mean()), here, beyond, len(seeds), np.allclose(everything, 0, atol=1e-12))


def same_questions(one: Record, other: Record) -> bool:
    def questions(record: Record) -> tuple:
        truths = {scene: record.details[scene].fingerprints.get("truth") for scene in record.scenes}
        return record.protocol, record.protocol_version, truths

    return questions(one) == questions(other)


def objects(record: Record, metric: str, queries: str | None = None) -> Objects:
    """A protocol that pools its scenes has figures only for the classes of the whole split."""
    values = defaultdict(list)
    for scene, details in record.details.items():
        for row in details.rows:
            if (value := of_row(row, metric)) is not None and queries in (None, row.get("kind")):
                values[scene, row.get("query") or row.get("absent") or row["class"]].append(value)
    pooled = {("", name): (value, 1) for name, value in by_class(record, metric).items()}
    return {key: (fmean(frames), len(frames)) for key, frames in values.items()} or pooled


def _summed(parts: Sequence[tuple[float, Mapping]]) -> dict:
    """Of what all the parts have."""
    keys = [key for key in parts[0][1] if all(key in values for _, values in parts)]
    return {key: sum(weight * values[key] for weight, values in parts) for key in keys}


def _of_mean(values: np.ndarray) -> Variance:
    return (float(values.var(ddof=1)) / len(values), len(values) - 1) if len(values) > 1 else (0, 0)


def _within_scenes(differences: Objects) -> Variance:
    """The cluster-robust variance of a mean of scenes, each a mean of frames, with an object's frames as a cluster."""
    scenes = defaultdict(list)
    for (scene, _), pair in differences.items():
        scenes[scene].append(pair)
    variance, freedom = 0.0, 0
    for members in (members for members in scenes.values() if len(members) > 1):
        values, frames = np.array(members).T
        shares = frames / frames.sum()
        variance += len(values) / (len(values) - 1) * np.sum((shares * (values - shares @ values)) ** 2)
        freedom += len(values) - 1
    return variance / max(len(scenes), 1) ** 2, freedom


def _half_width(parts: Sequence[Variance]) -> float | None:
    """Student's, with Satterthwaite's degrees of freedom. Noise that two parts share counts twice, so it errs wide."""
    known = [(variance, freedom) for variance, freedom in parts if freedom]
    if not known:
        return None
    total = sum(variance for variance, _ in known)
    if not total:
        return 0.0
    freedom = 1 / sum((variance / total) ** 2 / freedom for variance, freedom in known)
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(total))
