"""Which records may stand in one table."""

from collections.abc import Hashable, Iterable, Sequence

from bench.runs.record import Record

Facts = dict[Hashable, object]

_SHARED_STAGES = ("geometry", "masks", "embeddings")
_HARDWARE = ("device", "instructions", "cores", "threads")
_TRAINING_SUBSET = ("method.training.scene_share", "method.training.subset_seed", "method.checkpoint", "method.train")


def scenes_of(record: Record) -> tuple[str, ...]:
    """Empty if training failed, which is before any scene."""
    return tuple(sorted({*record.scenes, *(name for name in record.failed if name != "training")}))


def own_files(record: Record) -> list[str | None]:
    """The hashes of an outside method's code and of a checkpoint."""
    return [record.models.get(role) for role in ("method", "checkpoint")]


def hardware_of(record: Record) -> dict[str, object]:
    known = record.environment
    return {key: known[key] for key in _HARDWARE if key in known} | {"jobs": known.get("jobs", 1)}


def was_idle(records: Iterable[Record]) -> bool:
    """Whether every stage of every run had the machine to itself."""
    return all(cost.idle for record in records for cost in record.stages.values())


def agreeing(records: Iterable[Record], timed: bool = False) -> list[list[Record]]:
    """Groups whose members had the same data, fit, prompting and pretrained models, and if `timed` the same machine."""
    groups: list[tuple[Facts, list[Record]]] = []
    for record in records:
        own = _facts(record) | ({"hardware": hardware_of(record)} if timed and record.environment else {})
        for known, members in groups:
            if all(known.get(key, value) == value for key, value in own.items()):
                known |= own
                members.append(record)
                break
        else:
            groups.append((own, [record]))
    return [members for _, members in groups]


def origins(record: Record) -> Facts:
    """A reused stage reports the cost of the run that made it, so equal costs mean the very same result."""
    inputs = _settings(record, ("hold_out_every", "priors", "data.", "oracle.", "method.geometry.", *_SHARED_STAGES))
    return {
        (stage, scene, inputs): (cost.seconds, cost.peak_rss_mb)
        for scene, details in record.details.items()
        for stage, cost in details.stages.items()
        if stage in _SHARED_STAGES
    }


def unshared_stages(records: Sequence[Record]) -> list[str]:
    """Those of which the records used more than one result, although data and settings were the same."""
    first: Facts = {}
    differing = [
        key for record in records for key, cost in origins(record).items() if first.setdefault(key, cost) != cost
    ]
    return [stage for stage in _SHARED_STAGES if any(isinstance(key, tuple) and key[0] == stage for key in differing)]


def _facts(record: Record) -> Facts:
    """Each is keyed by all that may rightly change it."""
    data = _settings(record, ("data.",))
    facts: Facts = {"scenes": scenes_of(record)} if scenes_of(record) else {}
    for scene, details in record.details.items():
        # Only open-vocabulary methods get their captures normalised.
        facts["capture", scene, data, record.training is None] = details.fingerprints.get("capture")
        facts["truth", scene, data, record.protocol] = details.fingerprints.get("truth")
    if record.training:
        subset = tuple(str(record.config.get(key) or "") for key in _TRAINING_SUBSET)
        facts["training", data, subset] = record.training.fingerprints.get("truth")
    facts["fit", record.training is None] = record.geometry_version
    facts["masks", record.config.get("priors"), record.config.get("masks.prompting")] = record.masks_version
    for role, revision in record.models.items():
        if model := record.config.get(f"{role}.model"):
            facts["model", role, model] = revision
    return facts


def _settings(record: Record, prefixes: tuple[str, ...]) -> str:
    return str(sorted((key, str(value)) for key, value in record.config.items() if key.startswith(prefixes)))
