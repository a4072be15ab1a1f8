"""How a dataset's scenes, and a run's, stand to those that papers report."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from bench.datasets.lerf_ovs import OFFICIAL_PAIRS, OFFICIAL_SCENES
from bench.errors import abridged
from bench.protocols.protocol import Protocol
from bench.protocols.selection import ClickSelection
from bench.runs.catalog import DATASETS
from bench.runs.record import Record


@dataclass(frozen=True)
class Release:
    """The published scenes of a layout that users fill with their own captures too."""

    title: str
    scenes: Collection[str]
    pairs: int
    """Of a frame and a query."""

    def verdict(self, scenes: Collection[str], pairs: int) -> tuple[bool, str]:
        if set(scenes) != set(self.scenes):
            return False, f"These are not exactly the official scenes, which are {abridged(self.scenes)}."
        counts = f"{pairs} pairs of frame and query; papers score {self.pairs}"
        return pairs == self.pairs, f"The scenes have the official names, and {counts}."


RELEASES: Mapping[str, Release] = {"lerf_ovs": Release("LERF-OVS", OFFICIAL_SCENES, OFFICIAL_PAIRS)}


def compare_with_official(record: Record, protocol: Protocol, scenes: Sequence[str]) -> None:
    """Note in a scored record what keeps it from standing beside published figures. `scenes` are the dataset's."""
    release = RELEASES.get(record.dataset)
    if release is None:
        record.official_scenes = DATASETS[record.dataset].official_scenes(record.config)
    elif not set(scenes) & set(release.scenes) or not set(record.scenes) <= set(release.scenes):
        record.caveats.append(f"These are not {release.title}'s own scenes, so published figures do not compare.")
    else:
        record.official_scenes = len(release.scenes)
        pairs = sum("query" in row for details in record.details.values() for row in details.rows)
        is_official, reason = release.verdict(record.scenes, pairs)
        # A click spends one frame of each query.
        if len(record.scenes) == len(release.scenes) and not is_official and not isinstance(protocol, ClickSelection):
            record.caveats.append(reason)
