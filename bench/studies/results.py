"""A study's records, cell by cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.runs.record import Record
from bench.studies.arms import Arm, Conditions
from bench.studies.identity import scenes_of
from bench.studies.measures import either_succeeding, usual_metrics
from bench.studies.study import Place, Study

BySeed = Mapping[int, Record]


@dataclass(frozen=True, eq=False)
class Results:
    """A study on one set of scenes, under one set of conditions."""

    study: Study
    conditions: Conditions
    arms: Mapping[Place, Arm]
    cells: Mapping[Place, BySeed]
    """Failed runs included."""
    group: Sequence[Record] = ()
    """All from which those were chosen."""

    @property
    def records(self) -> list[Record]:
        return list({id(record): record for cell in self.cells.values() for record in cell.values()}.values())

    @property
    def seeds(self) -> list[int]:
        return sorted({seed for cell in self.cells.values() for seed in cell})

    @property
    def scenes(self) -> tuple[str, ...]:
        return max(map(scenes_of, self.records), default=())

    @property
    def is_lone_row(self) -> bool:
        """As a study that was never run has, from the runs of another."""
        return len({row for (row, _), cell in self.cells.items() if cell}) < min(2, len({row for row, _ in self.arms}))

    def scored(self, place: Place) -> BySeed:
        if parts := [self.scored((row, place[1])) for row in self.study.rows[place[0]].either]:
            seeds = [seed for seed in parts[0] if all(seed in part for part in parts)]
            return {seed: either_succeeding([part[seed] for part in parts]) for seed in seeds}
        return {seed: record for seed, record in self.cells.get(place, {}).items() if not record.failed}

    def metrics(self, column: str) -> tuple[str, ...]:
        protocols = [arm.protocol for (_, name), arm in self.arms.items() if name == column]
        return self.study.columns[column].metrics or self.study.metrics or usual_metrics(protocols[0])
