"""What a reader must know before quoting a table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bench.config import as_typed
from bench.errors import abridged
from bench.runs.protocols import RUN_PROTOCOLS
from bench.runs.record import Record
from bench.studies.identity import hardware_of, unshared_stages, was_idle
from bench.studies.results import Results

DIFFERENCE_NOTE = (
    "Pairs share a seed, a scene and an object. The first interval allows for other seeds and objects in these scenes, "
    "the second for other scenes like them. Neither is widened for the number of comparisons."
)


def where(results: Results) -> str:
    scenes = results.scenes
    names = abridged(scenes) if len(scenes) <= 4 else f"{len(scenes)} scenes"
    oracle = ", with an ORACLE" * all(arm.is_oracle for arm in results.arms.values())
    return f"{results.conditions.dataset} ({names or 'no records'}){oracle}"


def typed(settings: Mapping[str, Any]) -> list[str]:
    """As after --set."""
    return [f"{key}={as_typed(value)}" for key, value in sorted(settings.items())]


def notes_on(results: Results) -> list[str]:
    return [note for note in (results.study.summary, *_conditions(results), *_warnings(results)) if note]


def _conditions(results: Results) -> Iterator[str]:
    conditions, records, arms = results.conditions, results.records, results.arms.values()
    protocols = ", ".join(dict.fromkeys(f"{arm.protocol} v{RUN_PROTOCOLS[arm.protocol].version}" for arm in arms))
    versions = ", ".join(dict.fromkeys(f"{record.method} v{record.method_version}" for record in records))
    preset = "the paper preset" if conditions.preset == "paper" else f"the {conditions.preset} preset, not the papers'"
    changes = f", with {', '.join(typed(conditions.settings))}" * bool(conditions.settings)
    yield f"Measured under {protocols}; {versions or 'nothing was run'}; {preset}{changes}."
    seeds = ", ".join(map(str, results.seeds))
    yield (
        f"Mean ± standard deviation over seeds {seeds}."
        if len(results.seeds) > 1
        else f"Seed {seeds} only." * bool(seeds)
    )
    methods = {arm.name for arm in arms}
    if any(arm.is_reimplementation for arm in arms):
        yield "* Our reimplementation." if len(methods) > 1 else "The method is our reimplementation."
    if any(arm.is_oracle for arm in arms):
        yield "† An oracle: it uses the truth."
    if results.study.is_timed and (timed := [record for record in records if record.environment]):
        yield from machine_notes(timed)


def machine_notes(records: Sequence[Record]) -> Iterator[str]:
    machine = hardware_of(records[0])
    yield f"Machine: {', '.join(f'{key} {value}' for key, value in machine.items())}."
    if not was_idle(records):
        yield "The machine was not idle throughout, so times may be inflated."
    yield "A stage that was reused counts at what it cost the run that made it."


def _warnings(results: Results) -> Iterator[str]:
    records = results.records
    for column in results.study.columns:
        settings = [arm.settings for (_, name), arm in results.arms.items() if name == column]
        shared = {key for own in settings for key in own if not key.startswith("method.")}
        if varied := sorted(key for key in shared if len({str(own.get(key)) for own in settings}) > 1):
            yield f"The rows do not share their data, Gaussians or priors: they differ in {', '.join(varied)}."
            break
    if stages := unshared_stages(records):
        yield f"The runs do not all share one result of: {', '.join(stages)}. It was computed anew, and may differ."
    if any(scene.facts.get("imported_geometry") for record in records for scene in record.details.values()):
        yield "The Gaussians were imported, and may have been fitted to the withheld views."
    official = next((record.official_scenes for record in records if record.official_scenes), None)
    if official and len(results.scenes) != official:
        yield f"{len(results.scenes)} scenes, where the official split has {official}."
    yield from dict.fromkeys(caveat for record in records for caveat in record.caveats)
    failures = {
        f"Failed: {', '.join(filter(None, place))}: {next(iter(record.failed.values()))}": None
        for place, cell in results.cells.items()
        for record in cell.values()
        if record.failed
    }
    yield from failures
