"""How far the stage cache would carry a run, found without computing anything."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from bench.runs.run import carry_out
from bench.store.cache import Arrays, Cache, Entry
from bench.studies.schedule import Job


class NotCached(BaseException):
    """Its argument is the stage. A run would take an Exception for a scene's failure, and go on."""


class ReadOnlyCache(Cache):
    def entry(self, stage: str, inputs: object, compute: Callable[[], Arrays]) -> Entry:
        def refuse() -> NoReturn:
            raise NotCached(stage)

        # Words take no time to embed, and would hide the stages that do.
        return super().entry(stage, inputs, compute if stage == "text" else refuse)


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
