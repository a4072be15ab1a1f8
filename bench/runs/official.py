"""How a run's scenes stand to those that papers report."""

from collections.abc import Sequence

from bench.datasets.lerf_ovs import OFFICIAL_PAIRS, OFFICIAL_SCENES
from bench.runs.catalog import DATASETS
from bench.runs.record import Record


def compare_with_official(record: Record, scenes: Sequence[str]) -> None:
    """Note in a scored record what keeps it from standing beside published figures. `scenes` are the dataset's."""
    if record.dataset != "lerf_ovs":
        record.official_scenes = DATASETS[record.dataset].official_scenes(record.config)
        return
    if not set(scenes) & set(OFFICIAL_SCENES) or not set(record.scenes) <= set(OFFICIAL_SCENES):
        record.caveats.append("These are not LERF-OVS's own scenes, so published figures do not compare.")
        return
    record.official_scenes = len(OFFICIAL_SCENES)
    pairs = sum("query" in row for details in record.details.values() for row in details.rows)
    # The click protocol spends one frame of each query on the click.
    if len(record.scenes) == len(OFFICIAL_SCENES) and pairs != OFFICIAL_PAIRS and record.protocol != "click":
        record.caveats.append(f"The labels have {pairs} (frame, query) pairs, where papers score {OFFICIAL_PAIRS}.")
