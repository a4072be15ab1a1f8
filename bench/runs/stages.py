"""Running a scene's stages through the cache, and keeping their costs."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.oracles.diagnosis import Ceilings
from bench.progress import note
from bench.protocols.protocol import Protocol, Score
from bench.runs.record import SceneDetails, scene_folder
from bench.store.bundles import bundle, unbundle
from bench.store.cache import Arrays, Cache, Entry
from bench.store.cost import Cost, total
from bench.store.digest import digest


@dataclass(frozen=True)
class Stages:
    cache: Cache
    name: str
    costs: dict[str, Cost] = field(default_factory=dict)

    def run(self, stage: str, inputs: object, compute: Callable[[], Arrays]) -> Entry:
        entry = self.cache.entry(stage, inputs, compute)
        self.count(stage, [entry])
        return entry

    def with_files(self, stage: str, inputs: object, work: Callable[[Path], Any], run_folder: Path) -> Any:
        """For `work` that writes part of the run's folder and returns plain data."""
        return unbundle(self.run(stage, (self.name, inputs), lambda: bundle(work)).load(), run_folder)

    def count(self, stage: str, entries: list[Entry]) -> None:
        cost = self.costs[stage] = total(entry.cost for entry in entries)
        note(f"{self.name}: {stage} " + ("reused" if cost.cached else f"took {cost.seconds:.1f} s"))


@dataclass(frozen=True)
class Outcome:
    """Of one scene."""

    score: Score | None
    details: SceneDetails
    ceilings: Ceilings | None = None


class Exam:
    """What a protocol asks of one scene."""

    def __init__(self, protocol: Protocol, dataset: Any, scene: str) -> None:
        self.protocol, self.scene = protocol, scene
        self.truth = protocol.truth(dataset, scene)
        # A test scan has questions but no truth, and an unlabelled capture has neither.
        self.questions = self.truth or protocol.blank(dataset, scene)

    def texts(self) -> list[str]:
        return list(self.protocol.texts(self.questions)) if self.questions else []

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.questions)

    def sit(self, subject: Any, identity: object, stages: Stages, run_folder: Path, pictures: bool) -> Score | None:
        """Predict, write, draw and score. `identity` stands for all of the subject."""
        protocol = self.protocol

        def work(files: Path) -> dict[str, Any] | None:
            prediction = protocol.predict(subject, self.questions)
            protocol.write(files / "predictions", self.scene, self.questions, prediction)
            if pictures:
                protocol.draw(scene_folder(files, self.scene), subject, self.questions, prediction)
            return asdict(protocol.score(self.truth, prediction)) if self.truth else None

        inputs = (identity, protocol.name, protocol.version, subject.scale, self.fingerprint, pictures)
        result = stages.with_files("score", inputs, work, run_folder) if self.questions else None
        return Score(**result) if result else None
