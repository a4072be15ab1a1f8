"""How far the stage cache would carry a run, found without computing anything."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.runs.run import carry_out
from bench.store.cache import Arrays, ClosedCache
from bench.studies.schedule import Job


class NotCached(BaseException):
    """Its argument is the stage. A run would take an Exception for a scene's failure, and go on."""


class ReadOnlyCache(ClosedCache):
    def on_miss(self, stage: str, compute: Callable[[], Arrays]) -> Arrays:
        # Words take no time to embed, and would hide the stages that do.
        if stage == "text":
            return compute()
        raise NotCached(stage)


def first_missing_stage(job: Job, device: str) -> str:
    cache, plan = ReadOnlyCache(), job.plan()
    if plan.settings.flattened().get("priors") == "sam" and not any(cache.root.glob("embeddings/*.npz")):
        return "masks"  # To look further would download the models.
    with TemporaryDirectory() as out:
        try:
            carry_out(plan, job.scenes, device, Path(out), cache, pictures=False)
        except NotCached as missing:
            return str(missing)
    return "none"
